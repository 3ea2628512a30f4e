"""`tf.data`. A dataset is a tree of stages, and a structure for the flat elements that they give.

A tree is *indexed* if it can give any element, or any batch, by position. A loop over it is a counted loop,
which compiles like any other. Any other tree is a *stream*: Python runs it, and a graph calls back for each
element. Where nobody can tell, a stream's stages work on *chunks* of many elements.

Start at `dataset.py`, whose methods each add a stage, and then `stages.py`, which says what a stage can do.
"""

from tailrace._src.data.dataset import Dataset as Dataset
from tailrace._src.data.iterators import DatasetIterator as DatasetIterator
