"""Java programs from Maven Central, fetched once into the cache."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from binhouse.demo import conda
from binhouse.demo.cached import cached_folder
from changes.cache import cache_folder

OLDEST_JAVA = 17  # What Kafka 4 and Debezium 3 need.

_POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>binhouse</groupId><artifactId>jars</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>
"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


@cache
def java() -> Path:
    """The machine's `java` if it belongs to a recent enough JDK, or else conda-forge's."""
    if compiler := shutil.which("javac"):
        answer = subprocess.run([compiler, "-version"], capture_output=True, text=True)
        version = re.match(r"javac (\d+)", answer.stdout)
        if version and int(version[1]) >= OLDEST_JAVA:
            return Path(compiler).resolve().with_name("java")
    return conda.install("openjdk=21") / "lib" / "jvm" / "bin" / "java"


def classpath(*artifacts: str) -> str:
    """The class path for `artifacts`, each "group:name:version", and what they depend on."""

    def fetch(folder: Path) -> None:
        dependencies = "".join(_DEPENDENCY.format(*name.split(":")) for name in artifacts)
        (folder / "pom.xml").write_text(_POM.format(dependencies))
        command = [
            shutil.which("mvn") or conda.install("maven", "openjdk=21") / "bin" / "mvn",
            "--batch-mode",
            "--quiet",
            "-Dstyle.color=never",
            f"-Dmaven.repo.local={cache_folder() / 'maven-downloads'}",
            "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
            f"-DoutputDirectory={folder / 'lib'}",
        ]
        environment = {**os.environ, "JAVA_HOME": str(java().parents[1])}
        subprocess.run(command, cwd=folder, env=environment, check=True)

    return str(cached_folder("jars", artifacts, fetch) / "lib" / "*")
