"""Several methods audited on one scan, beside zero-filling."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

from parsrecon.batches.attempts import attempt_method
from parsrecon.batches.methods import method_files
from parsrecon.errors import ParsreconError, SettingError
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.registry import load_method, parse_method
from parsrecon.methods.zero_filled import ZeroFilled
from parsrecon.robustness.attack import Attacker, Objective, Search
from parsrecon.robustness.audit import Audit, AuditedScan
from parsrecon.robustness.searches import OnStep

Method = str | Path | Reconstructor


class Auditor:
    """The methods that were asked for, and then zero-filling, if it is not one of them."""

    def __init__(
        self,
        methods: Sequence[Method],
        searches: Sequence[Search],
        objective: Objective,
        seed: int = 0,
        device: str = "auto",
        max_gain: float | None = None,
    ) -> None:
        self._searches, self.objective = searches, objective
        self._attackers: dict[str, Attacker | ParsreconError] = {}
        self._unloaded: list[Path] = []
        for given in dict.fromkeys(methods):
            method = (
                given
                if isinstance(given, Reconstructor)
                else attempt_method(partial(load_method, given, max_gain, device))
            )
            if isinstance(method, SettingError):
                raise method
            if isinstance(method, ParsreconError):
                source, settings = parse_method(str(given))
                self._add(settings.get("name") or str(given), method)
                # A model file that did not load is still an input.
                self._unloaded += map(Path, [source, *settings.values()])
            else:
                self._add(str(method), Attacker(method, searches, None, seed, device))
        self.asked = list(self._attackers)
        if not self._loaded:
            raise next(iter(self._attackers.values()))  # type: ignore[misc]
        plain = [name for name, each in self._loaded.items() if type(each.method) is ZeroFilled]
        self.baseline = plain[0] if plain else ZeroFilled.name
        if not plain:
            self._add(self.baseline, Attacker(ZeroFilled(), searches, None, seed, device))

    def _add(self, name: str, attacker: Attacker | ParsreconError) -> None:
        if self._attackers.setdefault(name, attacker) is not attacker:
            raise SettingError(f"two methods are called {name}; give one another name=")

    @property
    def _loaded(self) -> dict[str, Attacker]:
        return {name: each for name, each in self._attackers.items() if isinstance(each, Attacker)}

    @property
    def names(self) -> list[str]:
        return list(self._attackers)

    @property
    def files(self) -> list[Path]:
        return [*method_files(*(each.method for each in self._loaded.values())), *self._unloaded]

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "methods": [each.method.settings for each in self._loaded.values()],
            # They stand in the figures, and may be paths.
            "names": hashlib.sha256(ascii(self.names).encode()).hexdigest()[:16],
            "searches": [vars(search) for search in self._searches],
            "objective": astuple(self.objective),
        }

    def steps(self, audited: AuditedScan) -> int:
        return sum(map(audited.steps, self._loaded.values()))

    def run(
        self,
        audited: AuditedScan,
        on_step: OnStep,
        on_failure: Callable[[str, ParsreconError], None],
    ) -> dict[str, Audit | ParsreconError]:
        """The baseline goes first. What it fails on is the scan's fault, and is raised."""
        results: dict[str, Audit | ParsreconError] = {
            self.baseline: audited.audit(self._loaded[self.baseline], on_step)
        }
        for name, attacker in self._attackers.items():
            if name in results:
                continue
            result = (
                attempt_method(partial(audited.audit, attacker, on_step))
                if isinstance(attacker, Attacker)
                else attacker
            )
            if isinstance(result, ParsreconError):
                on_failure(name, result)
            results[name] = result
        return {name: results[name] for name in self.names}
