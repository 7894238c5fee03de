import hashlib

import pytest

from .files import RELEASES, STORED

DIGESTS = {
    "0.1.0": "511c58bec3a5b022d0196502b1b67a349ac6ce8c459689e9fdfa1364fdef650a",
    "0.2.0": "ed0524e00ffe7f349c8feb625bc9eef31a38cc55ce8c4ba82a9430340853666b",
}


@pytest.mark.parametrize("release", sorted({*DIGESTS, *RELEASES}))
def test_the_files_are_those_that_the_release_wrote(release):
    """If another test here fails, mend the library: users cannot write their files again."""
    folder, digest = STORED / release, hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    assert digest.hexdigest() == DIGESTS[release]
