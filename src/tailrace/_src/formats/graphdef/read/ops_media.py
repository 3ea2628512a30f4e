"""Decoding and encoding pictures, sound and tables."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tailrace._src.api.image import files
from tailrace._src.api.signal import audio
from tailrace._src.api.strings.csv import decode_csv
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter


def _op(function: Callable[..., Any], inputs: int = 1) -> Converter:
    """Adapt a function whose arguments are an op's inputs and then its attributes."""

    def converter(*operands: Tensor, **attrs: Any) -> Any:
        result = function(*operands, **attrs)
        return list(result) if isinstance(result, tuple) else result

    own = [p for p in inspect.signature(function).parameters.values() if p.name != "name"]
    attributes = [p.replace(kind=p.KEYWORD_ONLY) for p in own[inputs:]]
    converter.__signature__ = inspect.Signature(own[:inputs] + attributes)  # type: ignore[attr-defined]
    return converter


def _encode_jpeg(image: Tensor, quality: Tensor) -> Tensor:
    return files.encode_jpeg(image, quality=quality)


def _decode_csv(
    records: Tensor,
    *defaults: Tensor,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = (),
    OUT_TYPE: Any = None,
) -> list[Tensor]:
    return decode_csv(records, defaults, field_delim, use_quote_delim, na_value, select_cols)


OPS: dict[str, Converter] = {
    "DecodeAndCropJpeg": _op(files.decode_and_crop_jpeg, 2),
    "DecodeBmp": _op(files.decode_bmp),
    "DecodeGif": _op(files.decode_gif),
    "DecodeImage": _op(functools.partial(files.decode_image, channels=0)),
    "DecodeJpeg": _op(files.decode_jpeg),
    "DecodePng": _op(files.decode_png),
    "DecodeWav": _op(audio.decode_wav),
    "DecodeWebP": _op(files.decode_webp),
    "EncodeJpeg": _op(files.encode_jpeg),
    "EncodeJpegVariableQuality": _encode_jpeg,
    "EncodePng": _op(files.encode_png),
    "EncodeWav": _op(audio.encode_wav, 2),
    "ExtractJpegShape": _op(files.extract_jpeg_shape),
}
OPS["DecodeCSV"] = _decode_csv
