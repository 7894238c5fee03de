"""Hands out the pages of the KV cache, and remembers what the full ones hold."""

from array import array
from collections import Counter, OrderedDict
from hashlib import sha256

PAGE_SIZE = 16  # tokens


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


def page_digest(previous: bytes, token_ids: list[int]) -> bytes:
    """Names a full page by its own tokens and, through `previous`, by all that came before."""
    return sha256(previous + array("q", token_ids).tobytes()).digest()


class PagePool:
    """A page is free when no sequence holds it. A free page keeps its contents until it is taken.

    The host gives memory to a page only when it is first written. So once `retained` pages have
    been used, the pool overwrites an old prefix rather than start on an unused page.
    """

    def __init__(self, size: int, retained: int | None = None) -> None:
        self.size = size
        self._retained = size if retained is None else min(retained, size)
        self._used = 0  # pages from this number on have never been taken
        self._holders: Counter[int] = Counter()
        self._page_of: dict[bytes, int] = {}
        self._digest_of: dict[int, bytes] = {}
        self._empty: list[int] = []  # free, with nothing worth keeping
        self._idle: OrderedDict[int, None] = OrderedDict()  # free and full, the oldest first
        self._is_all_free = True  # set last and cleared first, so that Ctrl-C cannot falsify it

    @property
    def free(self) -> int:
        return self.size - len(self._holders)

    def is_held(self, page: int) -> bool:
        return page in self._holders

    def take(self) -> int:
        """A page to write to. One must be free."""
        self._is_all_free = False
        if self._empty:
            page = self._empty.pop()
        elif self._idle and self._used >= self._retained:
            page, _ = self._idle.popitem(last=False)
            del self._page_of[self._digest_of.pop(page)]
        else:
            assert self._used < self.size
            page = self._used
            self._used += 1
        self._holders[page] = 1
        return page

    def retain_more(self, pages: int) -> None:
        """Lets so many more unused pages be taken before old prefixes are overwritten."""
        self._retained = min(max(self._retained, self._used) + pages, self.size)

    def publish(self, page: int, digest: bytes) -> None:
        """Offers a page that has been filled to later sequences with the same prefix."""
        if digest not in self._page_of:
            self._page_of[digest] = page
            self._digest_of[page] = digest

    def find(self, digest: bytes) -> int | None:
        return self._page_of.get(digest)

    def share(self, page: int) -> None:
        """Holds a page that `find` returned. It must not be written to."""
        self._is_all_free = False
        self._idle.pop(page, None)
        self._holders[page] += 1

    def release(self, pages: list[int]) -> None:
        # A sequence's last pages are overwritten first, since they are useless without its first.
        for page in reversed(pages):
            self._holders[page] -= 1
            if self._holders[page] > 0:
                continue
            del self._holders[page]
            if page in self._digest_of:
                self._idle[page] = None
            else:
                self._empty.append(page)
        self._is_all_free = not self._holders

    def release_all(self) -> None:
        """Frees every page, and keeps the published ones.

        Ctrl-C may have cut any other method short. `_page_of` is right at every moment, so the rest
        is rebuilt from it.
        """
        if self._is_all_free:  # the usual case between calls, where rebuilding would only cost time
            return
        self._digest_of = {page: digest for digest, page in self._page_of.items()}
        oldest_first = [*self._idle, *reversed(self._digest_of)]
        self._idle = OrderedDict.fromkeys(p for p in oldest_first if p in self._digest_of)
        self._empty = [page for page in range(self._used) if page not in self._digest_of]
        self._holders.clear()
        self._is_all_free = True
