"""The pre-tokenizers, which cut a text into words before byte-pair encoding, by their GGUF names.

A file holds only the name. Each pattern of a rule cuts up the pieces that the one before it left.
"""

from typing import NamedTuple

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
OPENING = r"[^\r\n\p{L}\p{N}]?"  # a space or a symbol before a word
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
DIGIT, THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"
GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{SYMBOLS}|\s+(?!\S)|\s+"

CHINESE_AND_KOREAN = r"[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
CHINESE_AND_KANA = r"[\u4e00-\u9fa5\u3040-\u30ff]+"
# The letters that have a case, less a few of Latin, Armenian, Georgian and mathematics.
DEEPSEEK_LETTER = (
    r"[\p{Lu}\p{Ll}\p{Lt}&&[^\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c8a\u2d00-\u2d2d\ua790-\uab68"
    r"\x{10570}-\x{105bc}\x{16e40}-\x{1e8ff}]]"
)


def _plain_words(number: str) -> str:
    return rf"{CONTRACTION}|{OPENING}\p{{L}}+|{number}|{SYMBOLS}[\r\n]*|{SPACES}"


def _cased_words(ending: str, without: str = "") -> str:
    """A word also ends where a capital follows a small letter."""
    upper = rf"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{without}]"
    lower = rf"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{without}]"
    return f"{OPENING}{upper}*{lower}+{ending}|{OPENING}{upper}+{lower}*{ending}"


class Rule(NamedTuple):
    patterns: tuple[str, ...]
    whole_words_first: bool = False  # a word that is a token is taken without any merging
    adds_bos: bool = False  # unless the file says otherwise


_KIMI_WORDS = _cased_words(f"{CONTRACTION}?", without=r"&&[^\p{Han}]")
_RULES = {
    "default": Rule((r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9]{3}")),
    "gpt-2 phi-2 mpt olmo gigachat a.x-4.0 mellum trillion granite-docling": Rule((GPT2,)),
    "smollm refact starcoder command-r codeshell exaone minerva-7b": Rule((DIGIT, GPT2)),
    "falcon": Rule((r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}")),
    "llama3 llama-v3 llama-bpe falcon3 midm-2.0": Rule(
        (_plain_words(THREE_DIGITS),), whole_words_first=True, adds_bos=True
    ),
    "glm4": Rule((_plain_words(THREE_DIGITS),), whole_words_first=True),
    "dbrx smaug-bpe chatglm-bpe": Rule((_plain_words(THREE_DIGITS),)),
    "qwen2 deepseek-r1-qwen stablelm2 megrez kormo": Rule((_plain_words(DIGIT),)),
    "tekken pixtral": Rule(
        (rf"{_cased_words('')}|{DIGIT}|{SYMBOLS}[\r\n/]*|{SPACES}",),
        whole_words_first=True,
        adds_bos=True,
    ),
    "gpt-4o llama4 kanana2": Rule(
        (rf"{_cased_words(f'{CONTRACTION}?')}|{THREE_DIGITS}|{SYMBOLS}[\r\n/]*|{SPACES}",)
    ),
    "kimi-k2": Rule((rf"\p{{Han}}+|{_KIMI_WORDS}|{THREE_DIGITS}|{SYMBOLS}[\r\n]*|{SPACES}",)),
    "deepseek-llm": Rule(
        (
            r"[\r\n]",
            rf"\s?{DEEPSEEK_LETTER}+",
            r"\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
            r"\s+$",
            CHINESE_AND_KOREAN,
            r"\p{N}+",
        )
    ),
    "deepseek-coder": Rule((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", CHINESE_AND_KOREAN, DIGIT)),
    "deepseek-v3": Rule(
        (
            THREE_DIGITS,
            CHINESE_AND_KANA,
            r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
            rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}",
        )
    ),
}
RULES = {name: rule for names, rule in _RULES.items() for name in names.split()}
