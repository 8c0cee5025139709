from hashlib import sha256

from gen.io.files import file_digests
from gen.utils.digests import file_digest


def test_a_digest_is_the_sha256_of_the_present_content(tmp_path):
    path = tmp_path / "words.txt"
    for content in (b"", b"first", b"other" * 2**18):
        path.write_bytes(content)
        assert file_digest(path) == sha256(content).digest()
        assert file_digests([path]) == [sha256(content).hexdigest()]
