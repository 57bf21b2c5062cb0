"""Write man/ and completions/ from the commands themselves. `make generated` runs it."""

import sys
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete
from click_man.core import generate_man_page

from parsrecon.cli.headings import CommandWithHeadings
from parsrecon.cli.main import parsrecon
from parsrecon.version import VERSION

# A fixed date keeps the pages from changing when nothing else has.
RELEASE_DATE = "2027-01-03"
SHELLS = {"parsrecon": BashComplete, "_parsrecon": ZshComplete, "parsrecon.fish": FishComplete}


def with_headings(page: str, command: CommandWithHeadings, ctx: click.Context) -> str:
    """click-man ends a page with one entry for each option, in the order of their declaration."""
    start, *entries = page.split(".TP\n")
    options = [param for param in command.params if isinstance(param, click.Option)]
    entry_of = dict(zip(options, entries, strict=True))
    for heading, members in command.sections(ctx).items():
        if listed := [entry_of[option] for option in members if option in entry_of]:
            start += ".TP\n".join([f".SS {heading.replace('-', r'\-')}\n", *listed])
    return start


def man_page(ctx: click.Context) -> str:
    title, body = generate_man_page(ctx, VERSION, RELEASE_DATE).split("\n", 1)
    if isinstance(ctx.command, CommandWithHeadings):
        body = with_headings(body, ctx.command, ctx)
    # Hyphenation and justified lines would break the examples' file names and spacing. A list of
    # choices may break after a bar.
    return f"{title}\n.nh\n.ad l\n{body}".replace("|", "|\\:")


def generated_files() -> dict[str, str]:
    root = click.Context(parsrecon, info_name="parsrecon", **parsrecon.context_settings)
    contexts = [click.Context(command, root, name) for name, command in parsrecon.commands.items()]
    files = {
        f"man/{ctx.command_path.replace(' ', '-')}.1": man_page(ctx) for ctx in (root, *contexts)
    }
    for name, shell in SHELLS.items():
        script = shell(parsrecon, {}, "parsrecon", "_PARSRECON_COMPLETE").source()
        files[f"completions/{name}"] = script
    # Loaded from fpath, Click's script registers itself on the second Tab, and so loses that one.
    files["completions/_parsrecon"] += "compdef _parsrecon_completion parsrecon\n"
    return files


if __name__ == "__main__":
    for name, text in generated_files().items():
        Path(sys.path[0]).parent.joinpath(name).write_text(text, "utf-8")
