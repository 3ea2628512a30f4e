"""tensorflow_datasets writes a dataset with many kinds of features, and reads it in many ways."""

import socket

import numpy as np
import pytest

import tailrace as tf

COUNT = 12


def example(i):
    return {
        "id": i,
        "photo": np.full([4 + i % 2, 5, 3], 10 * i, np.uint8),
        "label": i % 3,
        "flag": i % 2 == 0,
        "wide": np.float64([i / 3, -i]),
        "packed": np.arange(2 * i, dtype=np.int32).reshape(i, 2),
        "sentences": [[f"word {j}"] * j for j in range(i % 4)],
        "things": [{"size": float(j), "name": str(j)} for j in range(i % 3)],
        "pair": {"de": f"Satz {i}", "en": f"sentence {i}"},
    }


@pytest.fixture(scope="module")
def tfds():
    def refuse(*args, **kwargs):
        raise ConnectionError("these tests use no network")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_GCE_CHECK", "true")
        for owner, name in [
            (socket, "getaddrinfo"),
            (socket.socket, "connect"),
            (socket.socket, "connect_ex"),
        ]:
            patch.setattr(owner, name, refuse)
        import tensorflow_datasets
        from tensorflow_datasets.core.utils import gcs_utils

        patch.setattr(gcs_utils, "_is_gcs_disabled", True)
        tensorflow_datasets.disable_progress_bar()
        yield tensorflow_datasets


@pytest.fixture(scope="module")
def builder(tfds, tmp_path_factory):
    kinds = tfds.features

    class Mixed(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "id": np.int32,
                "photo": kinds.Image(),
                "label": kinds.ClassLabel(num_classes=3),
                "flag": np.bool_,
                "wide": kinds.Tensor(shape=[2], dtype=np.float64, encoding="bytes"),
                "packed": kinds.Tensor(shape=[None, 2], dtype=np.int32, encoding="zlib"),
                "sentences": kinds.Sequence(kinds.Sequence(kinds.Text())),
                "things": kinds.Sequence({"size": np.float32, "name": kinds.Text()}),
                "pair": kinds.Translation(["de", "en"]),
            }
            return self.dataset_info_from_configs(
                features=kinds.FeaturesDict(features), supervised_keys=("photo", "label")
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            return ((i, example(i)) for i in range(COUNT))

    made = Mixed(data_dir=tmp_path_factory.mktemp("datasets"))
    made.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=3)
    )
    return made


def test_every_feature_comes_back(tfds, builder):
    found = list(tfds.as_numpy(builder.as_dataset(split="train", shuffle_files=True)))
    assert sorted(x["id"] for x in found) == list(range(COUNT))
    for x in found:
        given = example(x["id"])
        for key in ("photo", "label", "flag", "wide", "packed"):
            np.testing.assert_array_equal(x[key], given[key])
        assert x["sentences"].to_list() == [[word.encode() for word in row] for row in given["sentences"]]
        assert x["things"]["size"].tolist() == [thing["size"] for thing in given["things"]]
        assert x["pair"]["de"].decode() == given["pair"]["de"]


def test_slices_batches_and_options(tfds, builder):
    config = tfds.ReadConfig(add_tfds_id=True, try_autocache=False, interleave_cycle_length=2, shuffle_seed=1)
    halves = builder.as_dataset(split=["train[:50%]", "train[50%:]"], read_config=config)
    assert list(map(len, halves)) == [6, 6]
    assert len({x["tfds_id"].numpy() for half in halves for x in half}) == COUNT
    some = tfds.decode.PartialDecoding({"photo": True, "label": True})
    photos, labels = builder.as_dataset(split="train", batch_size=-1, as_supervised=True, decoders=some)
    assert photos.shape == (COUNT, 5, 5, 3) and tf.reduce_sum(labels) == COUNT
    raw = builder.as_dataset(split="train[:1]", decoders={"photo": tfds.decode.SkipDecoding()})
    assert raw.get_single_element()["photo"].numpy().startswith(b"\x89PNG")


def test_a_folder_of_pictures(tfds, tmp_path):
    for i, name in enumerate(["cat", "dog"]):
        tf.io.write_file(
            tmp_path / "train" / name / "a.png", tf.io.encode_png(np.full([2, 2, 3], i, np.uint8))
        )
    pairs = tfds.ImageFolder(tmp_path).as_dataset(split="train", as_supervised=True)
    assert sorted((int(picture[0, 0, 0]), int(label)) for picture, label in pairs) == [(0, 0), (1, 1)]
