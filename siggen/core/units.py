"""Units as files spell them. Seconds, hertz, volts and amperes lose their prefix; others stay as written."""

import re
import unicodedata

_PREFIXES = {"": 1.0, "p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "k": 1e3}
_PREFIXES |= {"pico": 1e-12, "nano": 1e-9, "micro": 1e-6, "milli": 1e-3, "kilo": 1e3}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "V": "v volt volts",
    "A": "a amp amps ampere amperes",
}
_KNOWN = {
    prefix + word: (unit, scale)
    for unit, words in _SPELLINGS.items()
    for word in words.split()
    for prefix, scale in _PREFIXES.items()
}
_KNOWN |= {
    prefix + word: ("Hz", scale)
    for word in ("hz", "sa/s", "s/s", "sps", "samples/s")
    for prefix, scale in (("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9))
}
_KNOWN |= {
    word: meaning
    for words, meaning in (
        ("min mins minute minutes", ("s", 60.0)),
        ("h hr hrs hour hours", ("s", 3600.0)),
        ("day days", ("s", 86400.0)),
        ("millis", ("s", 1e-3)),
        ("micros", ("s", 1e-6)),
        ("newton newtons", ("N", 1.0)),
        ("°c oc degc celsius", ("degC", 1.0)),
        ("°f degf", ("degF", 1.0)),
    )
    for word in words.split()
}
# Other units that differ from one above only in letter case: pascal, siemens, henry, mega.
_EXACT = {word: (word, 1.0) for word in ("Pa", "PA", "NA", "mS", "uS", "μS", "nS", "H", "MV", "MA")}
_EXACT["mHz"] = ("Hz", 1e-3)

# These only help to tell a row of units from a row of names.
_COMMON = re.compile(
    r"%|-|°|[kmμu]?(n|pa|bar|w|g|m|l|nm|ohm|ω|rad)(/(s|min|h)(\^?2)?)?|cm|k|deg|rpm|psi|db|counts?|steps?|sequence"
)
_BRACKETS = re.compile(r"(.*?)\s*(?:\((.*)\)|\[(.*)\])")


def fold(text: str) -> str:
    """`text` for comparing: one letter case, one form of µ and of wide characters, no outer spaces."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def resolve(unit: str) -> tuple[str, float]:
    """The unit that siggen reports, and the factor that takes a value to it.

    >>> resolve("mV"), resolve("Volt"), resolve("bar")
    (('V', 0.001), ('V', 1.0), ('bar', 1.0))
    """
    return _EXACT.get(unicodedata.normalize("NFKC", unit)) or _KNOWN.get(fold(unit), (unit, 1.0))


def seconds(unit: str) -> float | None:
    """The length of a unit of time, in any letter case; None for any other unit."""
    base, scale = _KNOWN.get(fold(unit), ("", 0.0))
    return scale if base == "s" else None


def is_unit(text: str) -> bool:
    """Whether `text` is in brackets or is a common unit."""
    name, unit = split_heading(text)
    return bool(unit and not name) or fold(text) in _KNOWN or bool(_COMMON.fullmatch(fold(text)))


def split_heading(heading: str) -> tuple[str, str]:
    """A column's name and its unit, which is "" if it gives none.

    >>> [split_heading(text) for text in ("Flow [l/s]", "U/mV", "t in s", "V(out)")]
    [('Flow', 'l/s'), ('U', 'mV'), ('t', 's'), ('V(out)', 'V')]
    """
    text = heading.translate(str.maketrans("（）［］", "()[]")).strip()
    start = max(text.rfind(" ("), text.rfind("["), 0)
    if match := _BRACKETS.fullmatch(text, start):
        name, unit = (text[:start] + match[1]).strip(), (match[2] or match[3] or "").strip()
        if text[:2].upper() in ("V(", "I(") and not is_unit(unit):  # a circuit simulator's node or branch
            return text, "V" if text[0] in "Vv" else "A"
        return (text, "") if re.search(r"\w[(\[]\d+[)\]]$", text) else (name, unit)  # an element, as in y[0]
    match = re.fullmatch(r"(.+?)\s*(?:/| in )\s*(\S+)", text, re.IGNORECASE) or re.fullmatch(
        r"()in (\S+)", text
    )
    if match and fold(match[2]) in _KNOWN and not is_unit(match[1]):
        return match[1], match[2]
    return text, ""
