"""Rules for decoding and encoding pictures, sound and tables."""

from __future__ import annotations

from typing import Any

from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.write.rules import RULES, Inexpressible, rule, tf_op, tf_ops
from tailrace._src.primitives.media.pictures import JpegOptions

# What `EncodeJpegVariableQuality` does, which has no attributes.
_PLAIN_JPEG = {
    "progressive": False,
    "optimize_size": False,
    "chroma_downsampling": True,
    "density_unit": "in",
    "x_density": 300,
    "y_density": 300,
    "xmp_metadata": b"",
}

RULES["jpeg_shape"] = lambda contents, **attrs: tf_op("ExtractJpegShape", contents, **attrs)
RULES["encode_png"] = lambda image, **attrs: tf_op("EncodePng", image, **attrs)
RULES["decode_wav"] = lambda contents, **attrs: tf_ops("DecodeWav", contents, **attrs)
RULES["encode_wav"] = lambda audio, rate: tf_op("EncodeWav", audio, rate)


@rule("decode_image")
def _decode_image(
    contents: Tensor, decoder: str, channels: int, dtype: DType, expand_animations: bool, jpeg: Any
) -> Tensor:
    attrs: dict[str, dict[str, Any]] = {
        "Image": {"channels": channels, "dtype": dtype, "expand_animations": expand_animations},
        "Jpeg": {"channels": channels, **JpegOptions(*jpeg)._asdict()},
        "Png": {"channels": channels, "dtype": dtype},
        "WebP": {"channels": channels, "dtype": dtype},
        "Bmp": {"channels": channels},
        "Gif": {},
    }
    return tf_op(f"Decode{decoder}", contents, **attrs[decoder])


@rule("encode_jpeg")
def _encode_jpeg(image: Tensor, quality: Tensor, format: str, **attrs: Any) -> Tensor:
    if (known := static_value(quality)) is not None:
        return tf_op("EncodeJpeg", image, format=format, quality=int(known), **attrs)
    if attrs != _PLAIN_JPEG:
        raise Inexpressible(
            "encodes a JPEG with options and a computed quality, and TensorFlow takes only one"
        )
    return tf_op("EncodeJpegVariableQuality", image, quality)


@rule("decode_csv")
def _decode_csv(*operands: Tensor, dialect: Any, select: tuple[int, ...]) -> list[Tensor]:
    attrs: dict[str, Any] = dict(zip(("field_delim", "use_quote_delim", "na_value"), dialect))
    if select:
        attrs["select_cols"] = list(select)
    return tf_ops("DecodeCSV", *operands, **attrs)
