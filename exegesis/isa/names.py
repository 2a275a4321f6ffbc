"""Finds opcodes by what people call them: old names, mnemonics, globs and extensions."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from exegesis.errors import ExegesisError, nearest
from exegesis.isa.archive import read_word_lists
from exegesis.isa.opcode import CONDITION_NAMES, Opcode
from exegesis.isa.table import is_opcode_name, opcode, opcode_names

LONGEST_PATTERN = 200  # the longest name has under 50 characters

_CONDITION_SYNONYMS = {
    "c": "b",
    "nae": "b",
    "nb": "ae",
    "nc": "ae",
    "z": "e",
    "nz": "ne",
    "na": "be",
    "nbe": "a",
    "pe": "p",
    "po": "np",
    "nge": "l",
    "nl": "ge",
    "ng": "le",
    "nle": "g",
}
# Mnemonics with a condition in them: what stands before it, what after it, and the mnemonic in the table.
_CONDITIONAL = (
    ("j", "", "jcc"),
    ("set", "", "setcc"),
    ("setzu", "", "setzucc"),
    ("cmov", "", "cmovcc"),
    ("cfcmov", "", "cfcmovcc"),
    ("ccmp", "", "ccmpcc"),
    ("ctest", "", "ctestcc"),
    ("cmp", "xadd", "cmpccxadd"),
)


@cache
def _conditional_spellings() -> dict[str, tuple[str, int]]:
    codes = {name: code for code, name in enumerate(CONDITION_NAMES)}
    codes |= {synonym: codes[name] for synonym, name in _CONDITION_SYNONYMS.items()}
    return {
        before + name + after: (mnemonic, code)
        for before, after, mnemonic in _CONDITIONAL
        for name, code in codes.items()
    }


def spelt_condition(pattern: str) -> int | None:
    """Return the condition code in a mnemonic such as `jne`, which finds the same opcodes as `jcc`."""
    spelling = _conditional_spellings().get(pattern.strip().lower())
    return spelling[1] if spelling else None


def current_name(name: str) -> str | None:
    """Return the LLVM 22 name of an opcode that is named exactly as LLVM 22, 19 or 14 names it."""
    return name if is_opcode_name(name) else read_word_lists("old_names").get(name)


@cache
def _lower_case_names() -> dict[str, list[str]]:
    """A few names differ in letter case only, so each spelling has a list."""
    names: dict[str, list[str]] = {}
    for name in opcode_names():
        names.setdefault(name.lower(), []).append(name)
    return names


def _by_name_or_mnemonic(word: str) -> list[Opcode]:
    old_names = (new for old, new in read_word_lists("old_names").items() if old.lower() == word)
    mnemonic, _ = _conditional_spellings().get(word, (word, 0))
    forms = read_word_lists("mnemonics").get(mnemonic, "").split()
    found = _in_index_order([*_lower_case_names().get(word, old_names), *forms])
    return [form for form in found if "not64" not in form.traits] or found


def _matching(glob: str, words: Iterable[str]) -> list[str]:
    import fnmatch

    return fnmatch.filter(words, glob)


def _in_matching_lists(glob: str, section: str) -> list[str]:
    lists = read_word_lists(section)
    return [name for word in _matching(glob, lists) for name in lists[word].split()]


def _by_glob(glob: str) -> list[Opcode]:
    if not any(character in glob for character in "*?["):
        return []
    names = [name for word in _matching(glob, _lower_case_names()) for name in _lower_case_names()[word]]
    return _in_index_order(names + _in_matching_lists(glob, "mnemonics"))


def _in_index_order(names: Iterable[str]) -> list[Opcode]:
    return sorted(map(opcode, set(names)), key=lambda found: found.index)


def _find(pattern: str) -> list[Opcode]:
    if len(pattern) > LONGEST_PATTERN:
        raise ExegesisError(f"an opcode name or pattern can have at most {LONGEST_PATTERN} characters")
    if name := current_name(pattern):
        return [opcode(name)]
    return _by_name_or_mnemonic(pattern.lower()) or _by_glob(pattern.lower())


def find_opcodes(pattern: str) -> list[Opcode]:
    """Return the opcodes that `pattern` stands for, in index order, or raise ExegesisError.

    An exact name, current or old, gives that opcode alone. Otherwise letter case is ignored: a word gives
    the opcode of that name and all 64-bit forms of that mnemonic, and a glob gives all that it matches.
    """
    found = _find(pattern.strip())
    if not found:
        raise unknown_opcode(pattern.strip())
    return found


def search_opcodes(pattern: str) -> list[Opcode]:
    """Like `find_opcodes`, but `pattern` may also be an extension or a feature, such as `AVX-512BW`."""
    pattern = pattern.strip()
    names = [found.name for found in _find(pattern)] + _in_matching_lists(group_key(pattern), "groups")
    if not names:
        raise unknown_opcode(pattern, also=read_word_lists("groups"))
    return _in_index_order(names)


def group_key(name: str) -> str:
    """Vendors, LLVM and Linux punctuate the names of extensions differently."""
    return name.lower().translate(dict.fromkeys(b"-_."))


def unknown_opcode(name: str, also: Iterable[str] = ()) -> ExegesisError:
    """Return the error for `name`, with the nearest names and mnemonics."""
    name = name[:LONGEST_PATTERN]
    known = [*also, *read_word_lists("mnemonics"), *_lower_case_names()]
    # difflib is too slow for 24,000 names, so it sees those that share the most pairs of letters.
    word = name.lower()
    pairs = sorted({word[start : start + 2] for start in range(len(word) - 1)})
    known = [other for other in known if abs(len(other) - len(word)) <= len(word) // 2]
    shared = Counter(other for pair in pairs for other in known if pair in other)
    close = sorted(shared, key=lambda other: abs(len(other) - len(word)) - 2 * shared[other])[:300]
    spellings = (spelling for other in close for spelling in _lower_case_names().get(other, [other]))
    return ExegesisError(f"unknown opcode '{name}'{nearest(name, spellings)}")
