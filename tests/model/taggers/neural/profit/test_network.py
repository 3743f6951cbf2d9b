from qtag.model.taggers.neural.profit.tagger import PaperProfit


def test_profit_paper_has_published_layer_sizes(dataset):
    network = PaperProfit.build_network(dataset.context, PaperProfit.get_default_config(dataset))
    assert [tuple(tower.weight.shape) for tower in network.towers] == [(2 + 3 + 4 + 5 + 7, 256, 32)] * 2
    assert network.dense.weight.shape == (1024, 2560)
    assert (network.name_mix.weight.shape, network.tag_dense.weight.shape) == ((1, 5), (1024, 32))
    assert network.mixer.of_target.weight.shape == (200, 1024)
