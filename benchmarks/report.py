"""The results as Markdown tables, for docs/performance.md."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.parts import BACKLOGS, FEATURES, PEERS, SIZES, THROUGH_KAFKA, trial_name
from benchmarks.results import Results
from benchmarks.targets import ratio, targets

Row = Sequence[str]

_RACES = {**BACKLOGS, "tables": "1,000 tables, 50 busy", "copy": "First copy"}
_RUNNERS = ("binhouse", "binhouse through Kafka", "rivet", "Debezium", "mysql()")
_MB, _MS = 1e-6, 1e3


def report(results: Results) -> str:
    sizes = [f"{size.title()}: {what}" for size in SIZES for what in ("count", "seconds", "MB")]
    tables = [
        _table("Targets", ["Work", "Measured", "Target", "Met"], _targets(results)),
        _table(
            "Rates",
            ["Work", "Contender", "Per second", "Seconds", "Range", "CPU s", "Start-up s", "MB"],
            _rates(results),
        ),
        _table("Bytes a change in Kafka", ["Work", "binhouse", "Debezium"], _bytes(results)),
        _table(
            "Commit to visible",
            ["Contender", "p50 ms", "p99 ms", "Transactions a second"],
            _latency(results),
        ),
        _table(
            "Reads under load",
            ["Query", "View ms", "Plain FINAL ms", "`SELECT 1` ms", "Transactions a second"],
            _reads(results),
        ),
        _table("Other figures", ["What", "Measured"], _others(results)),
        _table("Features", ["Feature", *sizes, "Growth in time"], _features(results)),
        _table("Wrong or failed", ["Work", "Contender", "What happened"], _failures(results)),
    ]
    return "\n\n".join([_heading(results), *filter(None, tables)])


def _heading(results: Results) -> str:
    scales = sorted({sample.scale for sample in results.samples})
    rounds = sorted({len(results.of(s.trial, s.contender)) for s in results.samples})
    return (
        f"{results.setting} Scale: {', '.join(f'{scale:g}' for scale in scales)}."
        f" Rounds: {', '.join(map(str, rounds))}."
    )


def _table(title: str, header: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    rule = "|---" * len(header) + "|"
    return "\n".join([f"### {title}", "", lines[0], rule, *lines[1:]]) if lines[1:] else ""


def _number(value: float | None, decimals: int = 0, unit: float = 1) -> str:
    return "" if value is None else f"{value * unit:,.{decimals}f}"


def _targets(results: Results) -> Iterator[Row]:
    for target in targets(results):
        yield (
            target.work,
            f"{target.found:.2f}{target.unit}",
            f"{target.relation} {target.bound:g}",
            "yes" if target.is_met else "**no**",
        )


def _rates(results: Results) -> Iterator[Row]:
    for trial, title in _RACES.items():
        counts = [s.figures["count"] for s in results.samples if s.trial == trial and s.figures]
        work = f"{title}: {counts[0]:,}" if counts else title
        for name in _RUNNERS:
            if results.failure(trial, name):
                yield work, name, "failed", *[""] * 5
            elif seconds := results.values(trial, name, "seconds"):
                yield (
                    work,
                    name,
                    _number(results.rate(trial, name)) or "too short",
                    _number(results.median(trial, name, "seconds"), 2),
                    f"{min(seconds):.2f} to {max(seconds):.2f}" if seconds[1:] else "",
                    _number(results.median(trial, name, "cpu_seconds"), 2),
                    _number(results.median(trial, name, "start_up_seconds"), 2),
                    _number(results.median(trial, name, "peak_bytes"), unit=_MB),
                )
            else:
                continue
            work = ""


def _bytes(results: Results) -> Iterator[Row]:
    for trial in THROUGH_KAFKA:
        ours, theirs = (
            ratio(*(results.median(trial, name, figure) for figure in ("topic_bytes", "count")))
            for name in ("binhouse through Kafka", "Debezium")
        )
        if ours:
            yield BACKLOGS[trial], _number(ours), _number(theirs)


def _latency(results: Results) -> Iterator[Row]:
    for name in "binhouse", "mysql_ch_replicator":
        if pace := results.median("latency", name, "pace"):
            delays = (results.median("latency", name, f"{p}_seconds") for p in ("p50", "p99"))
            yield name, *(_number(delay, unit=_MS) for delay in delays), _number(pace)


def _reads(results: Results) -> Iterator[Row]:
    if pace := results.median("reads", "binhouse", "pace"):
        for kind in "scan", "lookup":
            figures = (f"{kind}_view_seconds", f"{kind}_final_seconds", "empty_seconds")
            times = (results.median("reads", "binhouse", figure) for figure in figures)
            yield kind.title(), *(_number(time, 1, _MS) for time in times), _number(pace)


def _others(results: Results) -> Iterator[Row]:
    if (seconds := results.median("tables", "binhouse", "first_run_seconds")) is not None:
        yield "The first run on 1,000 empty tables", f"{seconds:.1f} s"
    if (growth := results.median("idle", "binhouse", "idle_growth_bytes")) is not None:
        yield "The store's growth while idle", f"{growth:,.0f} bytes"


def _features(results: Results) -> Iterator[Row]:
    for name, feature in FEATURES.items():
        cells, times = [], []
        for size in SIZES:
            count, seconds, peak = (
                results.median(trial_name(feature.workload, size), name, figure)
                for figure in ("count", "seconds", "peak_bytes")
            )
            cells += [_number(count), _number(seconds, 2), _number(peak, unit=_MB)]
            times.append(seconds)
        if any(cells):
            growth = _number(ratio(times[-1], times[0]), 1)
            yield feature.title, *cells, growth and f"{growth}×"


def _failures(results: Results) -> Iterator[Row]:
    for trial, name in dict.fromkeys((s.trial, s.contender) for s in results.samples if s.failure):
        said = " ".join(results.failure(trial, name).split()).replace("|", "\\|")
        yield _RACES.get(trial, trial), name, said[:300] if name in PEERS else said
