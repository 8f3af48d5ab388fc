import hashlib

import pytest
from huggingface_hub import constants

from switchboard.common.errors import SwitchboardError
from switchboard.nodes.model.sources import obtain
from tests.proxies import NAME
from tests.website import Answer

pytest_plugins = ["tests.website", "tests.proxies"]

COMMIT = "c" * 40
FILES = [
    "M-BF16.gguf",
    "M-F16.gguf",
    "M-IQ4_XS.gguf",
    "M-Q6_K_L.gguf",
    "M-UD-Q2_K.gguf",
    "M-q2_k.GGUF",
    "M.Q6_K.gguf",
    "Q5_K_M/M-Q5_K_M-00001-of-00002.gguf",
    "Q5_K_M/M-Q5_K_M-00002-of-00002.gguf",
    "m-Q8_0.gguf",
    "M-mmproj-Q8_0.gguf",
    "mmproj-F16.gguf",
    "mmproj-F32.gguf",
]


@pytest.fixture
def hub(secure_site, names, tmp_path, monkeypatch):
    """A hub with one repository, o/M-GGUF. Each file holds its own name."""
    names[NAME] = ["127.0.0.1"]
    monkeypatch.setattr(constants, "ENDPOINT", secure_site.url)
    template = secure_site.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    tree = []
    for file in FILES:
        digest = hashlib.sha1(file.encode()).hexdigest()
        tree.append({"type": "file", "path": file, "size": len(file), "oid": digest})
        headers = {"x-repo-commit": COMMIT, "etag": digest, "content-length": len(file)}
        secure_site[f"/o/M-GGUF/resolve/{COMMIT}/{file}"] = Answer(file, headers=headers)
    secure_site["/api/models/o/M-GGUF/revision/main"] = {"id": "o/M-GGUF", "sha": COMMIT}
    for revision in ("main", COMMIT):
        secure_site[f"/api/models/o/M-GGUF/tree/{revision}"] = tree
    return secure_site


def downloaded(hub):
    paths = (hit.path for hit in hub.hits if hit.method == "GET" and "/resolve/" in hit.path)
    return sorted(path.partition(f"{COMMIT}/")[2] for path in paths)


@pytest.mark.parametrize(
    ("quantization", "files"),
    [
        ("F16", ["M-F16.gguf"]),
        ("bf16", ["M-BF16.gguf"]),
        ("Q8_0", ["m-Q8_0.gguf"]),
        ("Q6_K", ["M.Q6_K.gguf"]),
        ("Q2_K", ["M-q2_k.GGUF"]),
        ("UD-Q2_K", ["M-UD-Q2_K.gguf"]),
        ("Q5_K_M", FILES[7:9]),
    ],
)
def test_only_the_files_of_the_named_quantization_are_downloaded(hub, quantization, files):
    assert obtain(f"o/M-GGUF:{quantization}", print).read_text() == files[0]
    assert downloaded(hub) == files


@pytest.mark.parametrize("quantization", ["F32", "Q4_XS", "Q5_K"])
def test_a_projector_or_a_longer_name_is_no_match(hub, quantization):
    with pytest.raises(SwitchboardError, match=f"no {quantization} file"):
        obtain(f"o/M-GGUF:{quantization}", print)
    assert downloaded(hub) == []


def test_a_model_that_is_here_needs_no_network_and_stands_in_for_no_other(hub):
    first = obtain("o/M-GGUF:BF16", print)
    hub.hits.clear()
    assert (obtain("o/M-GGUF:BF16", print), hub.hits) == (first, [])
    assert obtain("o/M-GGUF:F16", print).name == "M-F16.gguf"


def test_a_model_that_lacks_a_part_is_completed(hub):
    second = obtain("o/M-GGUF:Q5_K_M", print).with_name("M-Q5_K_M-00002-of-00002.gguf")
    second.unlink()
    obtain("o/M-GGUF:Q5_K_M", print)
    assert second.exists()


def test_a_download_goes_through_the_proxy(hub, proxy, names, monkeypatch):
    del names[NAME]
    proxy.site = hub
    monkeypatch.setenv("all_proxy", proxy.url)
    assert obtain("o/M-GGUF:F16", print).read_text() == "M-F16.gguf"
    assert set(proxy.asked) == {NAME}
