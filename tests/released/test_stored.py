import hashlib

from .files import STORED

DIGEST = "511c58bec3a5b022d0196502b1b67a349ac6ce8c459689e9fdfa1364fdef650a"


def test_the_files_are_those_that_the_release_wrote():
    """If another test here fails, mend the library: users cannot write their files again."""
    digest = hashlib.sha256()
    for path in sorted(STORED.rglob("*")):
        if path.is_file():
            digest.update(path.relative_to(STORED).as_posix().encode() + path.read_bytes())
    assert digest.hexdigest() == DIGEST
