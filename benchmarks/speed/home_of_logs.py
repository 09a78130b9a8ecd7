"""Writes a Claude Code home of many sessions from a few real ones, each copy with its own ids and days.

python -m benchmarks.speed.home_of_logs CORPUS HOME [--sessions N]
"""

import gzip
import re
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from hashlib import md5
from pathlib import Path
from random import Random
from uuid import UUID

SESSIONS, MEAN_BYTES = 515, 1_100_000
_LAST_DAY, _DAYS = date(2026, 12, 31), 90
_FORK_EVERY = 13
_UUID = re.compile(rb"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_PROVIDERS_ID = re.compile(rb'"(msg|req|toolu)_(\w{6})')
_DAY = re.compile(rb'"timestamp": ?"(\d{4}-\d\d-\d\d)')
_MICROSECONDS = re.compile(rb'(\.\d{3})\d{3}Z"')
"""One publisher rewrote times so. Claude Code does not, and ccusage skips such lines."""
_SESSION_ID = re.compile(rb'"sessionId": ?"([^"]+)"')
_FOLDER = re.compile(rb'"cwd": ?"([^"]+)"')
_LONG_TEXT = re.compile(rb'("(?:text|content|thinking)": ?"[^"]{150}[^" ]* )')


def write_home(corpus: Path, home: Path, n_sessions: int = SESSIONS) -> Path:
    """Returns the folder of its projects. Most logs are the start of a real one, and some are forks."""
    chance, projects = Random(0), home / ".claude/projects"
    packed = sorted((corpus.parent / "long-sessions/claude-code").glob("*.gz"))
    seeds = packed + [
        path
        for path in sorted((corpus / "claude-code").rglob("*.jsonl"))
        if not path.name.startswith("agent-")
    ]
    # Two copies on one day would be taken for two versions of one log.
    days_left = {seed: chance.sample(range(_DAYS), _DAYS) for seed in seeds}
    written, number = 0, 0
    while number < n_sessions:
        seed = chance.choice(seeds)
        data = gzip.decompress(seed.read_bytes()) if seed in packed else seed.read_bytes()
        # Lengths vary widely, and lean towards whatever keeps the mean.
        mean = max(MEAN_BYTES * (number + 5) - written, MEAN_BYTES) / 5
        data = data[: data.find(b"\n", int(chance.expovariate(1 / mean)) + 60_000) + 1 or None]
        if b'"usage"' not in data:
            continue
        fresh = _freshener(number, _LAST_DAY - timedelta(days_left[seed].pop()), data)
        main = fresh(data)
        id, folder = (
            found[1] if (found := each.search(main)) else b"none" for each in (_SESSION_ID, _FOLDER)
        )
        files = {f"{id.decode()}.jsonl": main}
        for part in [] if seed.parent.name == "claude-code" else sorted(seed.parent.rglob("agent-*")):
            name = str(part.relative_to(seed.parent)).replace(seed.stem, id.decode())
            files[name if "/" in name else name.replace("-", f"-{number}x")] = fresh(part.read_bytes())
        if number % _FORK_EVERY == 1 and number + 1 < n_sessions:
            number += 1
            fork_id = str(UUID(int=chance.getrandbits(128)))
            start = main[: main.find(b"\n", len(main) * 2 // 3) + 1]
            files[f"{fork_id}.jsonl"] = _SESSION_ID.sub(f'"sessionId":"{fork_id}"'.encode(), start)
        for name, content in files.items():
            path = projects / re.sub(r"\W", "-", folder.decode()) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            written += path.write_bytes(content)
        number += 1
    return projects


def _freshener(number: int, last_day: date, log: bytes) -> Callable[[bytes], bytes]:
    """Long texts get a mark too, so that no copy is served from the cache of another."""
    days = [date.fromisoformat(day.decode()) for day in set(_DAY.findall(log))]
    shift = last_day - max(days, default=last_day)

    @cache
    def other(id: bytes) -> bytes:
        return md5(b"%d%b" % (number, id)).hexdigest().encode()

    def fresh(data: bytes) -> bytes:
        data = _UUID.sub(lambda found: found[0][:-12] + other(found[0])[:12], data)
        data = _PROVIDERS_ID.sub(lambda found: b'"%b_%b%b' % (found[1], found[2], other(b"")[:6]), data)
        data = _DAY.sub(
            lambda found: f'"timestamp":"{date.fromisoformat(found[1].decode()) + shift}'.encode(), data
        )
        data = _MICROSECONDS.sub(rb'\1Z"', data)
        return _LONG_TEXT.sub(rb"\1x%d " % number, data)

    return fresh


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("home", type=Path)
    parser.add_argument("--sessions", type=int, default=SESSIONS)
    given = parser.parse_args()
    print(write_home(given.corpus.resolve(), given.home, given.sessions))
