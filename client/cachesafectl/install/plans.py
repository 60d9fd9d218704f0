"""The plans of `install` and `uninstall`: each harness's steps, and those for the shared daemon."""

import os
import sys
from pathlib import Path

import msgspec

from cachesafe import __version__
from cachesafe.places import Places, find_pins, find_places, list_pins_paths, read_pins
from cachesafe.wire import DEFAULT_HARNESS, DaemonStatus
from cachesafectl import harnesses
from cachesafectl.daemon import processes
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.install import installs, purge, units
from cachesafectl.install.steps import Plan, Step, plan_deletion, plan_write

MAX_SOCKET_BYTES = 103 if sys.platform == "darwin" else 107

# -P: a directory named cachesafed in the working directory must not shadow the package.
DAEMON_COMMAND = [sys.executable, "-P", "-m", "cachesafed"]


def plan_install(
    harness_names: list[str], profile: str | None, *, keep_profiles: bool, use_service: bool | None
) -> Plan:
    """Plan installing in `harness_names`, and updating every other plugin that uses the daemon.

    If `use_service` is None, keep the previous choice.
    """
    selected = [HARNESSES[name] for name in harness_names]
    profiles = _assign_profile(harness_names, profile)
    harness_plan = _merge_plans(
        [HARNESSES[name].plan_install(profiles[name], keep_profiles=keep_profiles) for name in harness_names]
    )
    homes = [harness.get_home() for harness in selected]
    current_places = find_places()
    _check_paths(current_places, homes)
    is_manual = _is_daemon_manual() if use_service is None else not use_service
    use_systemd = not is_manual and units.has_user_manager()
    places = Places(
        current_places.socket, current_places.state, None if is_manual or use_systemd else DAEMON_COMMAND
    )
    pins_paths = [
        path
        for harness in selected
        for path in _list_pins_to_write(harness.get_pins_path(harness.get_home()))
    ]
    other_installs = installs.find_other_installs(homes, places.state)
    unit_installs = [other for other in other_installs if other.home in units.list_homes()]
    for other in other_installs:
        if other.pins not in pins_paths:
            _check_conflict(places, other, shares_units=use_systemd and other in unit_installs)
        if other.pins in pins_paths or other.uses_state(places.state):
            harness_plan.steps.extend(HARNESSES[other.harness].plan_update(other.home))
    pins = dict.fromkeys(pins_paths, msgspec.json.format(msgspec.json.encode(places)) + b"\n")
    steps = plan_write(f"pin the socket {places.socket} and the state directory {places.state}", pins)
    if is_manual:
        steps += [] if unit_installs else units.plan_removal(places)
        harness_plan.notes.append(
            "Run `cachesafed` yourself; without it nothing is cut or pruned. --service automates that."
        )
    elif use_systemd:
        steps += _plan_daemon_stops(places, include_current=not units.is_installed_for(places))
        steps += units.plan_activation(
            places, DAEMON_COMMAND, [*homes, *(other.home for other in unit_installs)]
        )
    else:
        steps += _plan_daemon_stops(places, include_current=False)
        # Start the new version now, or a running harness would restart the old one.
        if any(daemon.version != __version__ for daemon in processes.find_running_daemons(places).values()):
            steps.append(processes.make_start_step(DAEMON_COMMAND, places))
        harness_plan.notes.append(
            "There is no systemd user manager here, so the plugin starts the daemon on demand."
        )
    suggestions = (
        _suggest_other_harnesses(harness_names) if keep_profiles or DEFAULT_HARNESS in harness_names else []
    )
    return Plan(steps + harness_plan.steps, harness_plan.notes + suggestions)


def plan_uninstall(harness_names: list[str], profile: str | None, *, with_purge: bool) -> Plan:
    """Plan removing the plugin from `harness_names`, and the daemon if no other installation uses it."""
    profiles = _assign_profile(harness_names, profile)
    harness_plans = {name: HARNESSES[name].plan_uninstall(profiles[name]) for name in harness_names}
    harness_plan = _merge_plans(list(harness_plans.values()))
    if harness_plan.is_partial and with_purge:
        raise CommandError("other profiles would still use the originals. Omit --profile or --purge.")
    selected = [HARNESSES[name] for name, plan in harness_plans.items() if not plan.is_partial]
    if not selected:
        return harness_plan
    homes, state = [harness.get_home() for harness in selected], find_places().state
    pins_paths = [
        harness.get_pins_path(harness.get_home()) for harness in selected if harness.is_configured()
    ]
    pins_by_places: dict[tuple[str, str], list[Path]] = {}
    for path in filter(Path.exists, dict.fromkeys(pins_paths)):
        places = read_pins(path) or find_places()
        pins_by_places.setdefault((places.socket, places.state), []).append(path)
    steps, notes, daemons_to_stop = harness_plan.steps, harness_plan.notes, dict[str, DaemonStatus]()
    for paths in pins_by_places.values():
        places = read_pins(paths[0]) or find_places()
        other_installs = installs.find_other_installs(homes, places.state)
        # Delete the pins first: a running plugin reads them before it starts a daemon.
        for path in paths:
            if not any(other.pins == path for other in other_installs):
                steps += plan_deletion(f"delete {path}", [path], path.parent)
        if dependent_homes := [other.home for other in other_installs if other.uses_socket(places.socket)]:
            notes.append(f"{dependent_homes[0]} still uses the daemon, so it is kept.")
        else:
            steps += units.plan_removal(places)
            daemons_to_stop |= processes.find_running_daemons(places) if places.command else {}
    if with_purge:
        purge_steps = purge.plan_purge(Path(state), homes)
        daemons = processes.find_running_daemons(find_places()).items()
        daemons_to_stop |= {socket: daemon for socket, daemon in daemons if daemon.state == state}
    else:
        purge_steps = []
        for directory in ({pinned for _, pinned in pins_by_places} or {state}) if steps else ():
            notes.append(f"The originals in {directory} are kept; --purge removes them.")
    steps += [processes.make_stop_step(daemon, socket) for socket, daemon in daemons_to_stop.items()]
    notes += [
        f"{HARNESSES[name].title} still has the plugin."
        f" `{harnesses.format_command('uninstall', name)}` removes it."
        for name in harnesses.list_installed()
        if name not in harness_names
    ]
    return Plan(steps + purge_steps, notes, harness_plan.is_partial)


def _assign_profile(harness_names: list[str], profile: str | None) -> dict[str, str | None]:
    """Map each harness to its profile. `profile` goes to DSH if selected; the others reject it."""
    has_default = DEFAULT_HARNESS in harness_names
    return {name: profile if name == DEFAULT_HARNESS or not has_default else None for name in harness_names}


def _merge_plans(plans: list[Plan]) -> Plan:
    return Plan(
        [step for plan in plans for step in plan.steps],
        [note for plan in plans for note in plan.notes],
        any(plan.is_partial for plan in plans),
    )


def _is_daemon_manual() -> bool:
    """Return whether the previous install used --no-service: no pinned command and no units."""
    pinned = find_pins()
    return pinned is not None and pinned.command is None and not units.is_installed_for(pinned)


def _list_pins_to_write(pins_path: Path) -> list[Path]:
    """Return `pins_path`, the existing pins files of higher precedence, and those with equal values."""
    files = list_pins_paths()
    before, after = files[: files.index(pins_path)], files[files.index(pins_path) + 1 :]
    old_pins = read_pins(pins_path)
    matching = [
        file
        for file in after
        if old_pins
        and (pins := read_pins(file))
        and (pins.socket, pins.state) == (old_pins.socket, old_pins.state)
    ]
    return [*filter(os.path.exists, before), pins_path, *matching]


def _check_conflict(places: Places, other: installs.Install, *, shares_units: bool) -> None:
    """Raise unless `other` shares both the socket and the state directory of `places`, or neither."""
    if other.places is None:
        return
    same_socket, same_state = other.uses_socket(places.socket), other.uses_state(places.state)
    if (same_state or shares_units) and not same_socket:
        difference, variable = f"on another socket, {other.places.socket}", "CACHESAFE_SOCKET"
    elif same_socket and not same_state:
        difference, variable = f"with another state directory, {other.places.state}", "CACHESAFE_STATE_DIR"
    else:
        return
    raise CommandError(
        f"{other.home} uses this daemon {difference}. Nothing was changed.\n"
        f"Set {variable} to that path to share the daemon, or uninstall there first."
    )


def _suggest_other_harnesses(selected_names: list[str]) -> list[str]:
    return [
        f"{harness.title} was also found. `{harnesses.format_command('install', name)}` adds cachesafe to it."
        for name, harness in HARNESSES.items()
        if name not in selected_names
        and harness.is_present()
        and not harness.is_installed(harness.get_home())
    ]


def _check_paths(places: Places, homes: list[Path]) -> None:
    if len(os.fsencode(places.socket)) > MAX_SOCKET_BYTES:
        raise CommandError(
            f"the socket path {places.socket} is over {MAX_SOCKET_BYTES} bytes. Set CACHESAFE_SOCKET."
        )
    for path in (places.socket, places.state, sys.executable, *map(str, homes)):
        if not path.isprintable() or path.endswith(("\\", " ")):
            raise CommandError(
                f"a systemd unit cannot contain the path {path!r}. Choose one without control characters."
            )


def _plan_daemon_stops(places: Places, *, include_current: bool) -> list[Step]:
    """Plan stopping each daemon that differs from `places` or this version; with `include_current`, all."""
    return [
        processes.make_stop_step(daemon, socket)
        for socket, daemon in processes.find_running_daemons(places).items()
        if include_current
        or (socket, daemon.state, daemon.version) != (places.socket, places.state, __version__)
    ]
