"""binhouse works when installed away from its checkout, with only its declared dependencies."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.compare import assert_equal
from tests.support.service import plain_chdb

pytestmark = pytest.mark.long

CHECKOUT = Path(__file__).parents[1]


def check(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    # By way of a source archive, so that a file missing from either is noticed.
    check(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    """A repository of the working tree, so that uncommitted work is tested too."""
    listing = check("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    repository = folder / "repository"
    for name in listing.split("\0"):
        if (CHECKOUT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, repository / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        check("git", *step, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.fixture
def programs(tmp_path):
    """The bin folder of a new environment, removed afterwards because it grows past 1 GB."""
    check(sys.executable, "-m", "venv", "environment", cwd=tmp_path)
    yield tmp_path / "environment" / "bin"
    shutil.rmtree(tmp_path / "environment")


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_binhouse_copies_and_streams(package, programs, mysql, database, tmp_path):
    pins = CHECKOUT / "constraints.txt"
    check(programs / "pip", "install", "-c", pins, package(tmp_path), cwd=tmp_path)

    for script in (
        b"CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        b"UPDATE t SET v = 'changed' WHERE id = 1; DELETE FROM t WHERE id = 2",
    ):
        mysql.run(script, database)
        check(programs / "binhouse", "sync", mysql.url(database), "store", "--once", cwd=tmp_path)

    sql = f"SELECT * FROM {database}.t"
    assert check(programs / "binhouse", "query", "store", sql, cwd=tmp_path) == "1\tchanged\n"
    with plain_chdb(tmp_path / "store") as query:
        assert_equal(mysql, database, query)
