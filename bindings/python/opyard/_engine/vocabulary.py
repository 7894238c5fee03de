"""Builds a tokenizer from the vocabulary in a GGUF file."""

import warnings

from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers
from tokenizers.models import BPE
from tokenizers.processors import TemplateProcessing

from .._checkpoints.gguf.generation import CONTROL, NORMAL, UNKNOWN, USER_DEFINED
from .._checkpoints.gguf.metadata import Metadata
from .._runtime.errors import ArgumentError, UnsupportedError
from .splitting import RULES, Rule

SPACE = "\u2581"  # as SentencePiece writes it
# From GGUF's names to those that chat templates use.
SPECIAL_TOKENS = {"bos": "bos", "eos": "eos", "unknown": "unk", "padding": "pad"}
SENTENCEPIECE_IDS = {"unknown": 0, "bos": 1, "eos": 2}  # unless the file gives others
# The time to find a piece's merges grows with the square of its length.
LONGEST_PIECE = 512


class Vocabulary:
    """`special_tokens` has the text of `bos_token` and the like."""

    def __init__(self, metadata: Metadata) -> None:
        keys = self._keys = metadata.section("tokenizer.ggml")
        self._model = keys.text("model", "none")
        if self._model in ("none", "no_vocab"):
            raise ArgumentError("the file has none, so it takes only token ids")
        if self._model not in ("gpt2", "llama"):
            wanted = "'gpt2' (byte-pair encoding) or 'llama' (SentencePiece)"
            raise UnsupportedError(str(keys.invalid("model", wanted)))
        self._tokens: list[str] = keys.array("tokens", str)
        self._ids = {text: token_id for token_id, text in enumerate(self._tokens)}
        self._kinds = [NORMAL] * len(self._tokens)
        if keys.has("token_type"):
            self._kinds = self._for_each_token("token_type", int)

        defaults = SENTENCEPIECE_IDS if self._model == "llama" else {}
        self.special_tokens = {}
        for stored, name in SPECIAL_TOKENS.items():
            token_id = keys.get(f"{stored}_token_id", defaults.get(stored))
            # Some files mark a token that they lack with an id of -1.
            if type(token_id) is int and 0 <= token_id < len(self._tokens):
                self.special_tokens[f"{name}_token"] = self._tokens[token_id]

    def tokenizer(self) -> Tokenizer:
        if self._model == "llama":
            backend, adds_bos = self._sentencepiece(), True
        else:
            rule = self._rule()
            backend, adds_bos = self._byte_pairs(rule), rule.adds_bos
        backend.add_tokens(
            [
                AddedToken(text, special=kind != USER_DEFINED, normalized=False)
                for text, kind in zip(self._tokens, self._kinds, strict=True)
                if kind in (UNKNOWN, CONTROL, USER_DEFINED)
            ]
        )
        first, last = self._added("bos", adds_bos), self._added("eos", False)
        backend.post_processor = TemplateProcessing(
            [*first, "$A", *last], special_tokens=list((first | last).items())
        )
        return backend

    def _for_each_token(self, key: str, *kinds: type) -> list[int]:
        values = self._keys.array(key, *kinds)
        if len(values) != len(self._tokens):
            name = self._keys.full_name(key)
            raise ArgumentError(f"{name} has {len(values)} items for {len(self._tokens)} tokens")
        return values

    def _added(self, name: str, default: bool) -> dict[str, int]:
        """The token that every text starts or ends with, if there is one."""
        if not self._keys.flag(f"add_{name}_token", default):
            return {}
        if f"{name}_token" not in self.special_tokens:
            raise self._keys.invalid(f"{name}_token_id", "a token's id")
        return {name: self._ids[self.special_tokens[f"{name}_token"]]}

    def _rule(self) -> Rule:
        if not self._keys.has("pre"):
            warnings.warn(
                "the file does not say how to split a text into words, so the tokens may not be "
                "those that the model was trained on; convert it again",
                stacklevel=1,
            )
        name = self._keys.text("pre", "default")
        if name not in RULES:
            raise UnsupportedError(str(self._keys.invalid("pre", f"one of {', '.join(RULES)}")))
        return RULES[name]

    def _byte_pairs(self, rule: Rule) -> Tokenizer:
        ids, merges = self._ids, []
        for merge in self._keys.array("merges", str):
            left, _, right = merge.partition(" ")
            # A merge can never apply unless all three are tokens.
            if left in ids and right in ids and left + right in ids:
                merges.append((left, right))
        backend = Tokenizer(BPE(ids, merges, ignore_merges=rule.whole_words_first))
        if self._keys.flag("normalizer.nfc", False):
            backend.normalizer = normalizers.NFC()
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in rule.patterns]
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
        backend.decoder = decoders.ByteLevel()
        return backend

    def _merges_by_score(self) -> list[tuple[str, str]]:
        """SentencePiece joins the two neighbours that make the piece with the highest score."""
        scores = [0] * len(self._tokens)
        if self._keys.has("scores"):
            scores = self._for_each_token("scores", float, int)
        ranked = []
        for piece, kind, score in zip(self._tokens, self._kinds, scores, strict=True):
            if kind != NORMAL:
                continue
            if len(piece) > LONGEST_PIECE:
                raise ArgumentError(f"a token passes the limit of {LONGEST_PIECE} characters")
            for cut in range(1, len(piece)):
                if piece[:cut] in self._ids and piece[cut:] in self._ids:
                    # Ties go to the leftmost pair, which in a run like "aaa" has the longer left.
                    ranked.append((-score, -cut, piece[:cut], piece[cut:]))
        ranked.sort(key=lambda merge: merge[:2])
        return [merge[2:] for merge in ranked]

    def _sentencepiece(self) -> Tokenizer:
        unknown = self.special_tokens.get("unk_token")
        backend = Tokenizer(
            BPE(self._ids, self._merges_by_score(), unk_token=unknown, byte_fallback=True)
        )
        before: list[normalizers.Normalizer] = [normalizers.Replace(" ", SPACE)]
        after = [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
        if self._keys.flag("add_space_prefix", True):
            before.append(normalizers.Prepend(SPACE))
            after.append(decoders.Strip(" ", left=1))
        backend.normalizer = normalizers.Sequence(before)
        backend.decoder = decoders.Sequence(after)
        return backend
