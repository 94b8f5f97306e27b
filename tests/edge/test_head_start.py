from trapline_edge.bundle.folder import open_bundle
from trapline_edge.config import Settings
from trapline_edge.runtime import head_start
from trapline_edge.runtime.loading import Runners


def test_each_graph_is_loaded_once_whoever_comes_to_it_first(toy_bundle, monkeypatch):
    loaded, load = [], head_start.OnnxRunner
    monkeypatch.setattr(head_start, "OnnxRunner", lambda path: loaded.append(path) or load(path))
    settings = Settings(bundle=toy_bundle, runtime={"use": "cpu"})
    head_start.start_loading(settings)
    runners = Runners(open_bundle(toy_bundle), settings.runtime)
    assert len(loaded) == len(set(loaded)) == len(runners.by_stage) == 3
