"""Token files in each format train alike, and a huge one takes no memory."""

import pickle
import struct

import numpy as np

from driver import CYCLE, FIXTURES, TEXT, parity_config, write_tokens

CASE = "gpt2-biases"
TOKENS = np.fromfile(FIXTURES / CASE / "tokens.bin", "<u2")


def write_llmc(path, ids, dtype="<u2"):
    header = np.zeros(256, "<i4")
    header[:3] = (20240520, 1, len(ids)) if dtype == "<u2" else (20240801, 7, len(ids))
    path.write_bytes(header.tobytes() + np.asarray(ids, dtype).tobytes())
    return path


def write_megatron(prefix, sequences):
    lengths = np.array([len(each) for each in sequences], "<i4")
    offsets = 4 * (np.cumsum(lengths, dtype="<i8") - lengths)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 4, len(lengths), len(lengths) + 1)
    arrays = [lengths, offsets, np.arange(len(lengths) + 1, dtype="<i8")]
    prefix.with_suffix(".idx").write_bytes(header + b"".join(each.tobytes() for each in arrays))
    np.concatenate(sequences).astype("<i4").tofile(prefix.with_suffix(".bin"))
    return prefix


def test_every_format_gives_the_same_losses(gptc, tmp_path):
    folder = tmp_path / "données [v2]"
    folder.mkdir()
    parts = np.array_split(TOKENS, 7)
    for index, part in enumerate(parts):
        write_llmc(folder / f"shard{index}.bin", part)
    sources = [
        write_llmc(folder / "wide.bin", TOKENS, "<u4"),
        write_megatron(folder / "all_text_document", parts),
        folder / "shard*.bin",
        [str(write_megatron(folder / "head", parts[:2])), str(folder / "shard[2-6].bin")],
    ]

    def losses(settings):
        return gptc.train(parity_config(CASE), {"data.order": "shuffled", **settings}).column(
            "loss"
        )

    wanted = losses({})
    assert len(set(wanted)) == 10
    for source in sources:
        assert losses({"data.train": source}) == wanted, source


def test_split_validates_on_the_later_sequences(gptc, tmp_path):
    parts = [TOKENS[:500], TOKENS[500:1500], TOKENS[1500:1600], TOKENS[1600:]]
    settings = {"data.train": write_megatron(tmp_path / "a", parts), "data.split": "1,1"}
    cut = gptc.train(parity_config(CASE), settings)
    settings = {
        "data.train": write_tokens(tmp_path / "train.bin", TOKENS[:1500]),
        "data.validation": write_tokens(tmp_path / "val.bin", TOKENS[1500:]),
    }
    apart = gptc.train(parity_config(CASE), settings)
    assert cut.column("loss") == apart.column("loss")
    assert cut.validation_losses == apart.validation_losses != {}
    assert f"the first 50% of {tmp_path}/a (Megatron): 1,500 tokens in 40 samples" in cut.output


def test_blend_follows_its_weights(gptc, tmp_path):
    """The case ignores id 7, so the counted targets tell which source each sample came from."""
    counted = write_tokens(tmp_path / "counted.bin", [1] * (37 * 10 + 1))
    ignored = write_llmc(tmp_path / "ignored.bin", [7] * (37 * 80 + 1))
    blend = [{"path": str(counted), "weight": 1}, {"path": str(ignored), "weight": 2}]
    run = gptc.train(parity_config(CASE), {"data.train": blend, "data.order": "shuffled"})
    assert run.column("targets") == [2 * 37] * 10
    assert "33.33%, 2.00 passes" in run.output
    assert "66.67%, 0.50 passes" in run.output


def test_nanogpt_folder_samples_text(gptc, text_config, tmp_path):
    itos = dict(enumerate(sorted(set(CYCLE))))
    stoi = {character: index for index, character in itos.items()}
    meta = {"vocab_size": len(itos), "itos": itos, "stoi": stoi}
    (tmp_path / "meta.pkl").write_bytes(pickle.dumps(meta))
    tokens = write_tokens(tmp_path / "train.bin", [stoi[character] for character in TEXT])
    run = gptc.train(text_config, {"data.train": tokens, "train.steps": 200})
    assert gptc.sample(run, CYCLE[:2], 9, temperature=0) == CYCLE[2:]


def test_pickle_is_never_run(gptc, text_config, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": Trap()}))
    settings = {"data.train": write_tokens(tmp_path / "train.bin", [1] * 100)}
    assert "meta.pkl, offset" in gptc.train(text_config, settings, status=2).output
    assert not (tmp_path / "sprung").exists()


def test_terabyte_trains_in_flat_memory(gptc, text_config, tmp_path):
    tokens = tmp_path / "sparse.bin"
    with tokens.open("wb") as file:
        file.truncate(2**40)
    settings = {"data.train": tokens, "model.vocab_size": len(CYCLE), "train.steps": 1000}
    try:
        run = gptc.train(text_config, settings)
    finally:
        tokens.unlink()
    assert "549,755,813,888 tokens" in run.output
    used = run.column("device_bytes_used")
    assert 0 < used[20] < 256 * 2**20
    assert max(used[20:]) - used[20] < 256 * 1024
