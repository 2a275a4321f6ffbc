"""`exegesis completion`. click's own completion knows neither one-dash flags nor `-flag=value`."""

from collections.abc import Iterable

import click

from exegesis.cli.main import COMMANDS, load_command
from exegesis.isa.table import cpu_names, opcode_names

# Each script hands the line up to the cursor to `exegesis completion -line`, and falls back on file names.
_SCRIPTS = {
    "bash": """\
_exegesis() {
    local line=${COMP_LINE:0:COMP_POINT}
    mapfile -t COMPREPLY < <(exegesis completion -line="$line")
    [[ $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
    return 0
}
complete -o default -F _exegesis exegesis""",
    "zsh": """\
_exegesis() {
    local -a found=(${(f)"$(exegesis completion -line="${words[1,CURRENT]}")"})
    if (( $#found )); then compadd -U -- $found; else compset -P '*='; _files; fi
}
compdef _exegesis exegesis""",
    "fish": "complete -c exegesis -a '(exegesis completion -line=(commandline -cp))'",
}
_TAKE_OPCODES = ("show", "list")


@click.command()
@click.argument("shell", type=click.Choice(list(_SCRIPTS), case_sensitive=False), required=False)
@click.option("--line", hidden=True)
def command(shell: str | None, line: str | None) -> None:
    """Print a script that completes commands, flags, their values and opcode names.

    \b
    Examples:
      eval "$(exegesis completion bash)"    in ~/.bashrc
      eval "$(exegesis completion zsh)"     in ~/.zshrc, after compinit
      exegesis completion fish | source     in config.fish
    """
    if line is not None:
        for word in completions(line):
            click.echo(word)
    elif shell:
        click.echo(_SCRIPTS[shell])
    else:
        raise click.UsageError(f"name the shell: {', '.join(_SCRIPTS)}")


def completions(line: str) -> list[str]:
    """The whole words that the last word of a command line may become."""
    _, *earlier, word = (line + "\0").split() if " " in line else ("", "")
    word = word.rstrip("\0")
    name = earlier[0] if earlier and earlier[0] in COMMANDS else None
    options = {
        flag.lstrip("-"): option
        for option in load_command(name).params
        if isinstance(option, click.Option) and not option.hidden
        for flag in option.opts
    }
    flag, equals, value = word.partition("=")
    previous = options.get(earlier[-1].lstrip("-")) if earlier and earlier[-1].startswith("-") else None
    if equals and flag.lstrip("-") in options:
        return [f"{flag}={found}" for found in _values(options[flag.lstrip("-")], value)]
    if word.startswith("-"):
        dashes = "--" if word.startswith("--") else "-"
        return _starting_with(word, (dashes + flag for flag in [*options, "help"]))
    if previous and not previous.is_flag:
        return _values(previous, word)
    if name in _TAKE_OPCODES:
        return _starting_with(word, opcode_names())
    return [] if earlier else _starting_with(word, COMMANDS)


def _values(option: click.Option, typed: str) -> list[str]:
    if option.name == "opcode_name":
        listed, comma, last = typed.rpartition(",")
        return [listed + comma + name for name in _starting_with(last, opcode_names())]
    if option.name == "mcpu":
        return _starting_with(typed, cpu_names())
    return _starting_with(typed, getattr(option.type, "choices", ()))


def _starting_with(prefix: str, words: Iterable[str]) -> list[str]:
    return [word for word in words if word.lower().startswith(prefix.lower())]
