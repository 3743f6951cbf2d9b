"""Opens, decompresses, decodes and splits a file, whatever its format."""

import codecs
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import IO

import chardet
from fsspec.compression import compr
from fsspec.utils import infer_compression

from qtag.jobs.ingestion.readers.archives import open_member, split_archive_uri
from qtag.model.runtime import files
from qtag.schemas.errors import QtagError

PARTITION_BYTES = 64 * 2**20
MAX_LINE_CHARS = 32 * 2**20
MAX_DOCUMENT_BYTES = 512 * 2**20  # of a file that is parsed in memory
MAX_BLANK_LINES = 1_100_000  # in a row. A spreadsheet can export 1,048,576
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)

_SAMPLE_BYTES, _MAX_SAMPLED_CHARS = 2**20, 2**23
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 gb18030 big5 cp932 cp949 cp1251 cp1252".split()
_UTF8_CODEC = "utf-8-sig"  # skips a byte order mark, if there is one
_BLANK_CHARACTERS = " \t\r\n,;"

type ByteRange = tuple[int, int] | None  # None is the whole file


def _get_compression(path: str) -> str | None:
    """An archive's suffix is ignored, because pandas gives the member the archive's own name."""
    return (
        None
        if path.lower().endswith(".zip") or path.lower().rpartition(".")[0].endswith(".tar")
        else infer_compression(path)
    )


def get_file_name(uri: str) -> str:
    """Return the lowercase base name, without a compression suffix."""
    name = files.redact_uri(uri).rpartition("/")[2].lower()
    return name.rpartition(".")[0] if _get_compression(name) else name


def get_extension(uri: str) -> str:
    """Return, for example, `csv` for `Posts.CSV.gz`."""
    return get_file_name(uri).rpartition(".")[2]


class InputFile:
    """It holds no open handle, so it can be sent to a task. I/O and decoding errors are raised as QtagError."""

    def __init__(self, uri: str, encoding: str | None = None) -> None:
        self.uri, self.name, self._encoding = uri, files.redact_uri(uri), encoding

    @contextmanager
    def open_stream(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content."""
        filesystem, path = files.get_filesystem(self.uri)
        try:
            with ExitStack() as stack:
                member = split_archive_uri(self.uri)
                stream = stack.enter_context(open_member(*member) if member else filesystem.open(path))
                if compression := _get_compression(path):
                    stream = stack.enter_context(compr[compression](stream, mode="r"))
                yield stream
        except READ_ERRORS as error:
            raise QtagError(f"Cannot read {self.name}: {error}. Check that it is complete and readable.") from None

    def read_document(self, remedy: str) -> bytes:
        """Return the whole content. Its size is checked first, so that a file over the limit takes no memory."""
        with self.open_stream() as stream:
            size = 0
            while chunk := stream.read(_SAMPLE_BYTES):
                self.check_document_size(size := size + len(chunk), remedy)
        with self.open_stream() as stream:
            return stream.read()

    def check_document_size(self, byte_count: int, remedy: str) -> None:
        if byte_count > MAX_DOCUMENT_BYTES:
            raise QtagError(f"{self.name} exceeds the {MAX_DOCUMENT_BYTES >> 20} MB limit for one document. {remedy}")

    def _detect_encoding(self) -> str:
        with self.open_stream() as stream:
            sample = stream.read(_SAMPLE_BYTES)
        text = sample.decode("utf-8", "replace")
        if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")) > 0:
            return "utf-8"  # so that a stray byte is an error, and does not garble every other character
        encoding = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]
        return "utf-8" if encoding in (None, "ascii") else str(encoding)

    def create_decoding_error(self, error: UnicodeError, line_count: int = 0) -> QtagError:
        """`line_count` is the number of lines before the bytes that `error` refers to."""
        if isinstance(error, UnicodeDecodeError):
            line_count += error.object.count(b"\n", 0, error.start)
        return QtagError(
            f"{self.name} is not valid {self.get_known_encoding()} at line {line_count + 1:,}. "
            "Correct that line, or specify the file's encoding with --encoding."
        )

    def resolve_codec(self) -> str:
        """Return the codec to decode with. Unless an encoding was specified, the first call detects it."""
        self._encoding = self._encoding or self._detect_encoding()
        try:
            codec = codecs.lookup(self._encoding).name
        except LookupError:
            raise QtagError(f"--encoding {self._encoding} is unknown. Try utf-8, utf-16, gb18030 or cp1252.") from None
        return _UTF8_CODEC if codec == "utf-8" else codec

    def get_known_encoding(self) -> str | None:
        """Return the specified or detected encoding, or None if the file has only been read as bytes."""
        return self.resolve_codec().removesuffix("-sig") if self._encoding else None

    def split_ranges(self) -> list[ByteRange]:
        """Return ranges for `read_lines` that cover the file. Only uncompressed UTF-8 can be split."""
        filesystem, path = files.get_filesystem(self.uri)
        size = 0 if infer_compression(path) or split_archive_uri(self.uri) else filesystem.size(path)
        if size <= PARTITION_BYTES or self.resolve_codec() != _UTF8_CODEC:
            return [None]
        return [(start, start + PARTITION_BYTES) for start in range(0, size, PARTITION_BYTES)]

    def _decode_lines(self, stream: IO[bytes], byte_range: ByteRange) -> Iterator[str]:
        if byte_range is None:
            text_stream = io.TextIOWrapper(stream, self.resolve_codec(), newline="")
            yield from iter(lambda: text_stream.readline(MAX_LINE_CHARS), "")
            return
        offset, end = byte_range
        if offset:
            stream.seek(offset)
            offset += len(stream.readline(MAX_LINE_CHARS))
        while offset <= end and (line := stream.readline(MAX_LINE_CHARS)):
            self._check_line_length(line)
            yield line.decode("utf-8" if offset else _UTF8_CODEC)
            offset += len(line)

    def read_lines(self, byte_range: ByteRange = None) -> Iterator[str]:
        """Yield lines with their terminators. A line belongs to the range that contains the line break before it."""
        line_count = blank_count = 0
        try:
            with self.open_stream() as stream:
                for line in self._decode_lines(stream, byte_range):
                    self._check_line_length(line)
                    line_count, blank_count = line_count + 1, 0 if line.lstrip(_BLANK_CHARACTERS) else blank_count + 1
                    if blank_count > MAX_BLANK_LINES:
                        raise QtagError(f"{self.name} has over {MAX_BLANK_LINES:,} blank lines in a row. Remove them.")
                    yield line
        except UnicodeError as error:
            if byte_range:
                for _ in self.read_lines():  # raises the error with its line number in the whole file
                    pass
            raise self.create_decoding_error(error, line_count) from None

    def read_nonblank_lines(self, byte_range: ByteRange = None) -> Iterator[str]:
        return filter(str.strip, self.read_lines(byte_range))

    def sample_lines(self, count: int, skip_blank: bool = False) -> Iterator[str]:
        """Yield up to `count` of the first lines, and fewer if they are long."""
        char_count = 0
        for line in islice(self.read_nonblank_lines() if skip_blank else self.read_lines(), count):
            yield line
            if (char_count := char_count + len(line)) > _MAX_SAMPLED_CHARS:
                return

    def _check_line_length(self, line: str | bytes) -> None:
        if len(line) >= MAX_LINE_CHARS:
            raise QtagError(f"{self.name} has a line of over {MAX_LINE_CHARS:,} characters. Write one row per line.")
