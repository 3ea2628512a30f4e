"""`tf.strings.unicode_script`: a search in a table of ranges, which comes from RE2's character classes."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, late
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.array.search import search
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import dims, product

# In the order of ICU's script codes, from 0. No character has the codes with a dash.
_SCRIPTS = """
    Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret Devanagari Ethiopic
    Georgian Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin
    Malayalam Mongolian Myanmar Ogham Old_Italic Oriya Runic Sinhala Syriac Tamil Telugu Thaana Thai Tibetan
    Canadian_Aboriginal Yi Tagalog Hanunoo Buhid Tagbanwa Braille Cypriot Limbu Linear_B Osmanya Shavian
    Tai_Le Ugaritic - Buginese Glagolitic Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian Balinese
    Batak - Brahmi Cham - - - - Egyptian_Hieroglyphs - - - Pahawh_Hmong Old_Hungarian - Javanese Kayah_Li -
    - Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko Old_Turkic Old_Permic Phags_Pa Phoenician Miao - -
    - - - - Vai - Cuneiform - - Carian - Tai_Tham Lycian Lydian Ol_Chiki Rejang Saurashtra SignWriting
    Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi Manichaean Inscriptional_Pahlavi
    Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet - - Bamum Lisu - Old_South_Arabian Bassa_Vah
    Duployan Elbasan Grantha - - Mende_Kikakui Meroitic_Cursive Old_North_Arabian Nabataean Palmyrene
    Khudawadi Warang_Citi - - Mro Nushu Sharada Sora_Sompeng Takri Tangut - Anatolian_Hieroglyphs Khojki
    Tirhuta Caucasian_Albanian Mahajani Ahom Hatran Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen
    Newa Osage - - - Masaram_Gondi Soyombo Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin
    Hanifi_Rohingya Sogdian Old_Sogdian Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho Chorasmian
    Dives_Akuru Khitan_Small_Script Yezidi Cypro_Minoan Old_Uyghur Tangsa Toto Vithkuqi Kawi Nag_Mundari
"""
_INVALID, _UNASSIGNED = -1, 103
# The planes that have characters of some script.
_PLANES = (0, 1, 2, 3, 14)


@functools.cache
def _ranges() -> tuple[Array, Array]:
    """Return the code points at which the script changes, and the script before the first and from each."""
    re2 = late.imported("re2")
    named = [(code, rf"\p{{{name}}}") for code, name in enumerate(_SCRIPTS.split()) if name != "-"]
    finder = re2.Set.MatchSet()
    for _, pattern in named:
        finder.Add(pattern)
    finder.Compile()
    points = np.concatenate([np.arange(plane << 16, (plane + 1) << 16, dtype="<u4") for plane in _PLANES])
    text = points.tobytes().decode("utf-32-le", "ignore")
    codes = np.full(sys.maxunicode + 2, _UNASSIGNED, np.int32)
    codes[-1] = _INVALID
    for run in re2.findall("|".join(f"{pattern}+" for _, pattern in named), text):
        codes[np.frombuffer(run.encode("utf-32-le"), "<u4")] = named[finder.Match(run[0])[0]][0]
    starts = np.flatnonzero(np.diff(codes, prepend=_INVALID))
    return starts.astype(np.int32), np.insert(codes[starts], 0, _INVALID)


@op
def unicode_script(input: Any, name: str | None = None) -> Tensor:
    """Return ICU's code for the script of each code point, such as 25 for Latin, or -1 if it is none."""
    points, (starts, codes) = convert(input, dtypes.int32), map(convert, _ranges())
    places = search(ix.insert_axes(starts, [0]), ix.reshape(points, [1, product(dims(points))]), True)
    return gather(codes, [ix.reshape(places, dims(points))])


EXPORTS = {"unicode_script": "strings.unicode_script"}
