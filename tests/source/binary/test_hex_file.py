import pytest

from exegesis import ExegesisError, read_hex_blocks
from exegesis.source.binary.hex_file import LONGEST_LINE

ADD = bytes.fromhex("4801c0")


def codes(tmp_path, contents):
    (tmp_path / "blocks.csv").write_bytes(contents)
    return [block.code for block in read_hex_blocks(tmp_path / "blocks.csv")]


@pytest.mark.parametrize(
    "contents",
    [
        b"4801c0",
        b"4801c0,100.25,zz\n",
        b"\xef\xbb\xbf4801C0;100,25\r\n\r\n;;\r\n",
        b'# blocks\n\n  "4801c0"\t7\r',
        b"48 01 c0 100.25\n",
        b"0x48 0x01 0xC0  # add\n",
        rb"\x48\x01\xc0",
    ],
)
def test_a_block_as_people_write_it(tmp_path, contents):
    assert codes(tmp_path, contents) == [ADD]


@pytest.mark.parametrize("line", [b"hex,throughput", b"4801c", b",0", b"4801c0 10", b"4 801c0"])
def test_a_bad_or_ambiguous_line_gives_no_code_and_the_rest_is_read(tmp_path, line):
    assert codes(tmp_path, line + b"\n4801c0\n") == [b"", ADD]


def test_it_streams_and_names_lines(tmp_path):
    path = tmp_path / "blocks.csv"
    path.write_text("\n4801C0\n" + "9" * (LONGEST_LINE + 1))
    blocks = read_hex_blocks(path)
    first = next(blocks)
    assert (first.name, first.source) == ("4801c0", f"{path}:2")
    with pytest.raises(ExegesisError, match=r"blocks\.csv:3: a line may have at most"):
        next(blocks)
