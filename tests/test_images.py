"""Images in bytea columns."""

import base64
import io
import json
import struct
import zlib

import keras
import numpy as np
import pytest
from PIL import Image

from examples import data
from pgkeras.records.pictures import decode_pictures, picture_facts


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def patch(colour, size=(40, 20)):
    """Dark, with a coloured left half."""
    picture = Image.new("RGB", size)
    picture.paste(colour, (0, 0, size[0] // 2, size[1]))
    return picture


@pytest.fixture
def digits(db):
    data.create(db.connection, "digits", "image bytea, label integer", data.digits())
    return db


def test_every_kind_of_file_gives_the_same_pixels():
    picture, exif = patch((255, 255, 255)), Image.Exif()
    exif[0x0112] = 6
    turned = picture.transpose(Image.Transpose.ROTATE_90)
    clear = picture.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 20, 20))
    files = [
        *(saved(picture, kind) for kind in ("PNG", "JPEG", "WEBP")),
        *(saved(turned, kind, exif=exif) for kind in ("PNG", "JPEG", "WEBP")),
        *(saved(picture.convert(mode), "PNG") for mode in ("L", "P", "1")),
        saved(picture.convert("CMYK"), "JPEG"),
        saved(picture.resize((1600, 800), Image.Resampling.NEAREST), "JPEG"),
        saved(Image.fromarray(np.asarray(picture.convert("L"), np.uint16) * 257), "PNG"),
        saved(clear, "PNG"),
    ]
    for channels in (1, 3):
        pixels, faults = decode_pictures(files, (10, 20, channels))
        assert faults == {}
        assert abs(pixels.astype(int) - pixels[0]).mean(axis=1).max() < 4
    assert {picture_facts(file)[1:] for file in files[:6]} == {(40, 20, False)}


def test_the_default_network_reads_digits_through_every_function(digits, guest):
    result = digits.train_by_default("m", "digits", "label", epochs=15)
    assert result["metrics"]["accuracy"] > 0.95
    assert "shape [8, 8, 1]" in digits.value("SELECT detail FROM keras.features('m')")
    batch = digits.array("SELECT confidence FROM keras.predict('m', 'digits') LIMIT 20")
    digits.run("SET bytea_output = escape")
    for given in ("d", "image"):
        sql = f"SELECT keras.predict_array('m', {given}) FROM digits d LIMIT 20"
        np.testing.assert_allclose(digits.array(sql).max(axis=1), batch, atol=1e-5)
    digits.run("RESET bytea_output")
    request = json.dumps({"image": base64.b64encode(data.digits()[7][0]).decode()}).encode()
    assert digits.value("SELECT keras.invoke('m', %s, 'jsonl', 'csv')", request).startswith(b"7,")
    assert digits.value("SELECT keras.predict_class('m', '{\"image\": null}')") is not None
    assert digits.value("SELECT importance FROM keras.feature_importance('m', 'digits')") > 1
    again = digits.train("m", "digits", "label", warm_start=True, epochs=1, learning_rate=1e-4)
    assert again["metrics"]["accuracy"] > 0.95
    assert [group["hits"] for group in digits.cached("digits")] == [1]


def test_colours_and_sizes_beside_ordinary_columns(db):
    random = np.random.default_rng(0)
    rows = [
        (
            saved(patch(((250, 0, 0), (0, 130, 0))[n % 2], (int(side), int(side) // 2)), kind),
            n // 2 % 2,
        )
        for n, side, kind in zip(
            range(300), random.integers(100, 300, 300), ["JPEG", "PNG", "WEBP"] * 100, strict=True
        )
    ]
    data.create(db.connection, "t", "photo bytea, flag integer", rows)
    source = "SELECT photo, flag, '\\x00'::bytea AS other, (id + flag) % 2 = 0 AS y FROM t"
    result = db.train_by_default("m", source, "y", epochs=30, architecture={"augment": ["shift"]})
    assert result["metrics"]["accuracy"] > 0.95
    assert db.encoders("m") == {"photo": "image", "flag": "number", "other": "left out"}
    assert "shape [32, 64, 3]" in db.value("SELECT detail FROM keras.features('m')")
    assert "layer image_1_shift" in db.summary("m")
    db.train("m", source, "y", epochs=1, encoders={"photo": "image(12, 10, 1)"})
    assert "shape [12, 10, 1]" in db.value("SELECT detail FROM keras.features('m')")


def test_a_corrupt_image_is_named_or_skipped_and_counted(digits):
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0)
    huge = (
        data.digits()[0][0][:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + data.digits()[0][0][33:]
    )
    for key, image, words in (
        (900, b"GIF89a", "no JPEG, PNG or WebP"),
        (800, data.digits()[0][0][:60], "damaged"),
        (700, huge, "30000 by 30000 pixels"),
    ):
        digits.run("DELETE FROM digits WHERE id = %s", key)
        digits.run("CREATE TABLE one AS SELECT %s AS id, %s AS image, 1 AS label", key, image)
        digits.run("INSERT INTO one SELECT * FROM digits WHERE id < 50")
        digits.refuses("SELECT keras.train('m', 'one', 'label')", "22000", f"id = {key}", words)
        digits.run(f"INSERT INTO digits SELECT * FROM one WHERE id = {key}; DROP TABLE one")
    digits.train("m", "digits", "label", epochs=1, skip_corrupt=True)
    assert digits.summary("m")["skipped_rows"] == "3"
    assert any("skipped 3 rows with an image" in message for message in digits.messages)
    digits.refuses("SELECT keras.train('m', 'digits', 'label')", "22000", "skip_corrupt")
    digits.refuses("SELECT keras.predict('m', 'digits')", "22000", "image_info")
    bad = "SELECT count(*) FROM digits WHERE id % 100 = 0 AND keras.image_info(image) IS NULL"
    assert digits.value(bad) == 3


@pytest.mark.parametrize(("frozen", "kept"), [(None, [True] * 3), (-1, [True, True, False])])
def test_fine_tuning_keeps_frozen_layers(digits, tmp_path, guest, admin, frozen, kept):
    layers = keras.layers
    keras.utils.set_random_seed(0)
    base = keras.Sequential(
        [
            keras.Input((12, 12, 3)),
            layers.Conv2D(8, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.Flatten(),
            layers.Dense(64, "relu"),
            layers.Dense(5, "softmax"),
        ]
    )
    base.save(path := tmp_path / "base.keras")
    encoders = json.dumps({"input": {"image": True, "centre": [120, 110, 100], "scale": 64}})
    digits.call("import_model", "base", path.read_bytes(), encoders=encoders)
    assert (
        digits.value("SELECT cardinality(keras.predict_array('base', image)) FROM digits LIMIT 1")
        == 5
    )
    options = {"base_model": "base", "frozen_layers": frozen, "learning_rate": 0.005, "epochs": 15}
    assert digits.train_by_default("m", "digits", "label", **options)["metrics"]["accuracy"] > 0.85
    path.write_bytes(digits.value("SELECT keras.export_model('m')"))
    tuned = keras.saving.load_model(path).get_layer("base")
    pairs = zip(*([x for x in m.layers if x.weights] for m in (tuned, base)), strict=False)
    assert [all(map(np.array_equal, a.get_weights(), b.get_weights())) for a, b in pairs] == kept
    admin.run("SELECT keras.grant_access(%s, 'train')", guest.role)
    digits.run(
        f"GRANT SELECT ON digits TO {guest.role}; SELECT keras.grant_model('base', '{guest.role}')"
    )
    guest.refuses(
        "SELECT keras.train('g', 'digits', 'label', base_model => 'base')", "42501", "owner"
    )
    digits.refuses("SELECT keras.train('g', 'digits', 'label', frozen_layers => 1)", "22023")
