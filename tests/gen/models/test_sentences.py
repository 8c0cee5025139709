import json
import shutil

import numpy as np

from gen.config.schema import Config
from gen.models.sentences import SentenceEncoder


def test_a_checkpoint_cannot_choose_the_attention_kernel(bart, tmp_path):
    folder = shutil.copytree(bart, tmp_path / "model")
    kernel = dict.fromkeys(["attn_implementation", "_attn_implementation"], "no_such_kernel")
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | kernel))
    config = Config(task="seq2seq", model=bart, output="run", data={"train": "rows.jsonl"}, device="cpu")
    found, expected = (
        SentenceEncoder(str(name), config, "encoder").encode(["bal", "ban bar"]) for name in (folder, bart)
    )
    np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, rtol=1e-5)
