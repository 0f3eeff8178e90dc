import numpy as np
import pytest

from coterie import Dataset

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.mark.parametrize("workers", [0, 3])
def test_a_loader_gives_each_batch_once_in_the_dataset_s_order(workers):
    from coterie.interop.torch import TorchDataset

    data = (
        Dataset.from_arrays({"x": np.arange(100)})
        .filter(lambda row: row["x"] % 7)
        .shuffle(0)
        .batch(8)
    )
    adapted = TorchDataset(data)
    loader = torch.utils.data.DataLoader(
        adapted, batch_size=None, num_workers=workers, persistent_workers=workers > 0
    )
    for epoch in range(2):
        adapted.set_epoch(epoch)
        expected = [batch["x"].tolist() for batch in data.iterate(first_epoch=epoch)]
        assert [batch["x"].tolist() for batch in loader] == expected


def test_a_dataset_also_serves_a_loader_by_index():
    loader = torch.utils.data.DataLoader(
        Dataset.from_arrays({"x": np.arange(10)}), batch_size=4, num_workers=2
    )
    assert torch.cat([batch["x"] for batch in loader]).tolist() == list(range(10))
