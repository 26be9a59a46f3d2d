"""The output style. It is told as a note, so that a change keeps the system prompt, and the cache, as they are."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent.assemble.app import App


def wire(app: App) -> None:
    wanted, text = app.config.get("outputStyle", str, "") or "default", ""
    if wanted.lower() != "default":
        styles = available(app)
        if name := next((name for name in styles if name.casefold() == wanted.casefold()), None):
            app.output_style, text = name, styles[name]
        else:
            app.warn(f"There is no output style named {wanted}. Choose from: {', '.join(styles)}.")
    file = app.session.file

    def news(again: bool = False) -> str:
        if text == file.latest("output_style", "") and not (again and text):
            return ""
        file.remember("output_style", text)
        return f"From now on, answer in this style:\n{text}" if text else "The earlier output style no longer applies."

    app.session.seams.opening.append(lambda: news(again=True))
    app.session.seams.reminders.append(news)


def available(app: App) -> dict[str, str]:
    from agent.extensions.output_styles import find_styles

    return find_styles(app.config, app.plugins, app.options.bare)
