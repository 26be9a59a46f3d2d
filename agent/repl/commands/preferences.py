"""/config, and the commands that change one setting. Each choice holds at once where it can, and is saved."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from prompt_toolkit.enums import EditingMode

from agent import UserError
from agent.commands import one_of
from agent.model.catalogue import EFFORTS
from agent.model.endpoint import LOCAL
from agent.model_choice import effort_now, model_now, offered_models, select_effort, select_model, terms
from agent.render.displays import render_display
from agent.render.theme import NAMES, THEME
from agent.repl.auto_mode import saved_mode
from agent.repl.commands import about
from agent.repl.dialog import Dialog, Option
from agent.repl.keymap import FILE
from agent.repl.outside import edit_file
from agent.settings.files import update_json
from agent.settings.layers import merged_value
from agent.settings.trust import make_state_folder
from agent.settings.updates import check_is_ours, save_setting
from agent.text import to_json
from tools.display import Diff, Hunk

if TYPE_CHECKING:
    from agent.repl.repl import Repl

_SWITCH = ("true", "false")


class Preference(Struct):
    key: str
    title: str
    default: str
    choices: Sequence[str] | Callable[[Repl], list[Option]] = _SWITCH
    apply: Callable[[Repl, Any], str | None] | None = None
    """Puts a value into effect, and may give words for the user. Without it, the value counts from the next start."""
    now: Callable[[Repl], str] | None = None
    """The value in this run, where a flag or a command can make that differ from the settings."""
    variable: str = ""
    """It outranks every file."""

    def options(self, repl: Repl) -> list[Option]:
        return self.choices(repl) if callable(self.choices) else [*map(Option, self.choices)]

    def value(self, repl: Repl) -> str:
        saved = merged_value(repl.config.layers, self.key)
        return self.now(repl) if self.now else self.default if saved is None else _written(saved)

    async def command(self, repl: Repl, text: str) -> None:
        """Take the value given, or ask for one."""
        saves, source = True, "command" if text else "picker"
        if not text:
            options, now = self.options(repl), self.value(repl)
            at = next((at for at, one in enumerate(options) if now in (one.label, one.detail.partition(" ")[0])), 0)
            dialog = Dialog(
                self.title, options, at=at, shortcuts={"s": "s for this run only"} if self.now and self.apply else {}
            )
            if not (picked := await repl.screen.ask(dialog, expected=True)):
                return
            text, saves = options[picked.index].label, not picked.key
        value = self._parse(repl, text.strip())
        if self is MODEL:
            await select_model(repl.app.session, text.strip(), source, partial(_confirm, repl))
        said = self.apply and self.apply(repl, value)
        said = said or f"{self.title} is {'now ' if self.apply else ''}{_written(value)}."
        repl.screen.say(said if self.apply else f"{said.removesuffix('.')} from the next start.")
        if self is MODEL and repl.app.session.model.provider.platform is LOCAL:
            return  # A local server has one model, whose name would mean nothing to the next run.
        if saves:
            is_local = (self is STYLE and _is_local_style(repl)) or (self is MODEL and _is_projects_provider(repl))
            remember(repl, self.key, value, self.variable, is_local=is_local)

    def _parse(self, repl: Repl, text: str) -> str | bool:
        if self is MODEL:
            return text
        names = [option.label for option in self.options(repl)]
        text = {"on": "true", "off": "false"}.get(text.lower(), text) if self.choices is _SWITCH else text
        name = one_of(names, text, self.title)
        return name == "true" if self.choices is _SWITCH else name


def remember(repl: Repl, key: str, value: object, variable: str = "", *, is_local: bool = False) -> None:
    """Save a setting, and name whatever outranks it."""
    config, say = repl.config, repl.screen.say
    path = save_setting(config, key, value, "localSettings" if is_local else "userSettings")
    say(f"Saved in {repl.app.session.workspace.shown(path)}.")
    setting = [layer for layer in config.layers if merged_value([layer], key) is not None]
    if variable and config.env.get(variable):
        say(f"{variable} is set, and overrides the saved value when Reins starts.", "warning")
    elif not any(layer.path == path for layer in setting):
        say("This run does not read that file, because of --setting-sources or missing trust.", "warning")
    elif setting[-1].path != path and (theirs := merged_value(setting[-1:], key)) != value:
        where = setting[-1].where(key.rpartition(".")[2])
        say(f"The {setting[-1].scope} settings override the saved value with {_written(theirs)}: {where}", "warning")


def _written(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


# The model


def _models(repl: Repl) -> list[Option]:
    return [Option(name, terms(info)) for name, info in offered_models(repl.app.session).items()]


async def _confirm(repl: Repl, question: str) -> bool:
    picked = await repl.screen.ask(Dialog(question, [Option("Yes", key="y"), Option("No", key="n")]), expected=True)
    return picked is not None and picked.index == 0


def _tell_of_model(repl: Repl, name: str) -> str:
    return _with_price(repl, model_now(repl.app.session))


def _is_projects_provider(repl: Repl) -> bool:
    """In other projects, the model's name would mean nothing."""
    name = repl.app.session.model.info.provider
    everywhere = [layer for layer in repl.config.layers if layer.scope in ("user", "managed")]
    return bool(name) and name not in (merged_value(everywhere, "providers") or {})


def _set_effort(repl: Repl, level: Any) -> str:
    select_effort(repl.app.session, level)
    return _with_price(repl, effort_now(repl.app.session))


def _with_price(repl: Repl, said: str) -> str:
    return "\n".join(filter(None, [said, repl.app.cache.price_of_change(repl.app.session.model)]))


# The others


def _styles(repl: Repl) -> list[Option]:
    styles = repl.app.output_style.available()
    return [Option(name, text.partition(". ")[0][:70] or "No instructions on style") for name, text in styles.items()]


def _is_local_style(repl: Repl) -> bool:
    """Other projects lack this one's styles. And a choice that Claude Code saved for the project would outrank ours."""
    is_chosen_here = any(layer.scope == "local" and "outputStyle" in layer.data for layer in repl.config.layers)
    return is_chosen_here or repl.app.output_style.is_the_projects()


def _first_mode(repl: Repl) -> str:
    return saved_mode(repl.config) or repl.config.get("permissions.defaultMode", str, "default")


def _set_editor(repl: Repl, mode: str) -> str:
    repl.screen.terminal.application.editing_mode = EditingMode.VI if mode == "vim" else EditingMode.EMACS
    return f"Vi keys are {'on' if mode == 'vim' else 'off'}."


def _editor(repl: Repl) -> str:
    return "vim" if repl.screen.terminal.application.editing_mode == EditingMode.VI else "normal"


def _set_verbose(repl: Repl, is_on: bool) -> str:
    repl.transcript.is_verbose = is_on
    mode = repl.config.get("viewMode", str, "")
    later = f" At the next start, the viewMode setting ({mode}) overrides this." if mode else ""
    return f"Calls now show {'all' if is_on else 'a little'} of their output.{later}"


def _verbosity(repl: Repl) -> str:
    return _written(repl.transcript.is_verbose)


def _themes(repl: Repl) -> list[Option]:
    about = {
        "auto": "Follows the terminal's background",
        "daltonized": "Blue and red",
        "ansi": "The terminal's colours",
    }
    return [Option(name, about.get(name.rpartition("-")[2], "")) for name in NAMES]


def _set_theme(repl: Repl, name: str) -> None:
    THEME.name = name
    repl.screen.terminal.ask_background()
    repl.screen.show(lambda columns: render_display(_SAMPLE, columns))


_SAMPLE = Diff(
    "greet.py", [Hunk(1, 2, 1, 2, [" def greet(name):", '-    return "Hi " + name', '+    return "Hello " + name'])]
)
MODEL = Preference(
    "model", "Model", "default", _models, _tell_of_model, lambda repl: repl.app.session.model.info.id, "ANTHROPIC_MODEL"
)
EFFORT = Preference(
    "effortLevel",
    "Effort",
    "auto",
    (*EFFORTS, "auto"),
    _set_effort,
    lambda repl: repl.app.session.model.tuning.effort or "auto",
    "CLAUDE_CODE_EFFORT_LEVEL",
)
STYLE = Preference(
    "outputStyle",
    "Output style",
    "default",
    _styles,
    lambda repl, name: repl.app.output_style.choose(name),
    lambda repl: repl.app.output_style.name,
)
COLOURS = Preference("theme", "Theme", "auto", _themes, _set_theme, lambda repl: THEME.name)
EDITOR = Preference("editorMode", "Editor mode", "normal", ("normal", "vim"), _set_editor, _editor)
_CHANNELS = ("auto", "terminal_bell", "iterm2", "iterm2_with_bell", "kitty", "ghostty", "notifications_disabled")
PREFERENCES = (
    MODEL,
    EFFORT,
    Preference("alwaysThinkingEnabled", "Thinking", "true"),
    Preference(
        "permissions.defaultMode",
        "Permission mode",
        "default",
        ("default", "acceptEdits", "plan", "auto", "dontAsk"),
        now=_first_mode,
    ),
    STYLE,
    COLOURS,
    EDITOR,
    Preference("verbose", "Verbose output", "false", _SWITCH, _set_verbose, _verbosity),
    Preference("preferredNotifChannel", "Notification channel", "auto", _CHANNELS, lambda repl, value: None),
    Preference("autoCompactEnabled", "Automatic compaction", "true"),
    Preference("autoMemoryEnabled", "Memory", "true"),
    Preference("keepCacheWarm", "Keeping the cache warm", "true"),
)


async def config(repl: Repl, arguments: str) -> None:
    repl.config.refresh()
    if arguments.strip() == "show":
        await about.config(repl, "")
    elif arguments:
        key, value = re.findall(r"([^=\s]*)\s*=?\s*(.*)", arguments.strip(), re.DOTALL)[0]
        await _named(key).command(repl, value)
    else:
        await _browse(repl)


def _named(key: str) -> Preference:
    for preference in PREFERENCES:
        if key.lower() in (preference.key.lower(), preference.title.lower()):
            return preference
    raise UserError(f"/config cannot set {key}. It sets {', '.join(one.key for one in PREFERENCES)}.")


async def _browse(repl: Repl) -> None:
    at = 0
    while True:
        options = [Option(f"{one.title}: {one.value(repl)}", _origin(repl, one)) for one in PREFERENCES]
        options.append(Option("Show every setting in force", "and its file"))
        dialog = Dialog("Settings", options, at=at, searchable=True, escape="close")
        if not (picked := await repl.screen.ask(dialog, expected=True)):
            return None
        if (at := picked.index) == len(PREFERENCES):
            return await about.config(repl, "")
        with repl.reporting():
            await PREFERENCES[at].command(repl, "")


def _origin(repl: Repl, preference: Preference) -> str:
    if repl.config.env.get(preference.variable):
        return f"{preference.key} · set by {preference.variable}"
    scopes = [layer.scope for layer in repl.config.layers if merged_value([layer], preference.key) is not None]
    return preference.key + (f" · set in the {scopes[-1]} settings" if scopes else "")


async def vim(repl: Repl, arguments: str) -> None:
    await EDITOR.command(repl, "normal" if _editor(repl) == "vim" else "vim")


async def keybindings(repl: Repl, arguments: str) -> None:
    places = repl.config.places
    if repl.options.safe_mode:
        raise UserError("With --safe-mode, your key bindings are not read.")
    check_is_ours(places, path := places.state / FILE)
    if not path.exists():
        make_state_folder(places)
        update_json(path, lambda data: data.update(bindings=[{"context": "Chat", "bindings": {}}]))
    await edit_file(repl, path)
    repl.editor.keyboard.follow_files()
    repl.screen.say(f"The keys in {path} hold, on top of those in {places.claude / FILE}. ? lists them.")
    if unused := repl.editor.keyboard.keymap.unused:
        repl.screen.say("\n".join(["These have no effect in Reins:", *unused]))
