import gzip
import json
import os
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asv_benches._data import data_path
from nbopt.hypergraph import CardinalityEdge, Hypergraph
from nbopt.io import read_hypergraph, write_hypergraph

from_edges, from_arcs = Hypergraph.from_edges, Hypergraph.from_arcs


@pytest.fixture
def read(tmp_path):
    def from_text(text, format, **options):
        (tmp_path / "file").write_bytes(text.encode())
        return read_hypergraph(tmp_path / "file", format=format, **options)

    return from_text


def facts(H):
    edges = [tuple(map(frozenset, edge)) if H.directed else frozenset(edge) for edge in H.edges]
    return set(H.vertices), edges, H.weights.tolist(), H.directed


HIF_EXAMPLES = {
    "duplicated_nodes_edges": (["n1"], {"e1": ("n1",)}),
    "empty_arrays": ([], {}),
    "empty_hypergraph": ([], {}),
    "metadata_with_deeply_nested_attributes": ([2, "n1"], {1: (2,), "e1": ()}),
    "metadata_with_nested_attributes": ([20], {10: (20,)}),
    "missing_direction": ([2], {1: ((2,), (2,))}),
    "single_edge": ([], {3: ()}),
    "single_edge_with_attrs": ([], {3: ()}),
    "single_incidence": ([42], {"abcd": (42,)}),
    "single_incidence_with_attrs": ([42], {"abcd": (42,)}),
    "single_incidence_with_weights": ([42], {"abcd": (42,)}),
    "single_node": ([42], {}),
    "single_node_with_attrs": ([42], {}),
    "valid_incidence_head": ([2], {1: ((), (2,))}),
    "valid_incidence_tail": ([2], {1: ((2,), ())}),
}


@pytest.mark.parametrize("name", HIF_EXAMPLES)
def test_every_hif_example(name, tmp_path):
    H = read_hypergraph(data_path(f"hypergraphs/hif/{name}.json"))
    write_hypergraph(H, tmp_path / "again.json")
    for each in (H, read_hypergraph(tmp_path / "again.json")):
        assert (each.vertices.tolist(), dict(zip(each.edge_ids, each.edges, strict=True))) == HIF_EXAMPLES[
            name
        ]
        assert each.weights.tolist() == [2 if name == "single_edge_with_attrs" else 1] * H.n_edges


@pytest.mark.parametrize(
    ("name", "format", "sizes"),
    [
        ("e-coli.hif.json.gz", None, (72, 141, True)),
        ("lesmis.hif.json.gz", None, (80, 402, False)),
        ("email-enron.hif.json.gz", None, (148, 10_885, False)),
        ("ibm01.weight.hgr.gz", None, (12_752, 14_111, False)),
        ("contact-high-school.hyperedges.txt.gz", "edges", (327, 7818, False)),
        ("email-eu.directed.tsv.gz", "arcs", (986, 35_772, True)),
    ],
)
def test_real_files(name, format, sizes):
    H = read_hypergraph(data_path(f"hypergraphs/{name}"), format=format)
    assert (H.n_vertices, H.n_edges, H.directed) == sizes


@pytest.mark.parametrize(
    "H",
    [from_edges({"e": [1, 2], "f": [2, 3, 4]}, weights=[2, 1]), from_arcs([([1], [2, 3])], weights=[0.5])],
)
def test_hif_goes_to_and_from_xgi(H, tmp_path):
    import xgi

    write_hypergraph(H, tmp_path / "ours.json")
    assert facts(Hypergraph.from_xgi(xgi.read_hif(tmp_path / "ours.json"))) == facts(H)
    xgi.write_hif(H.to_xgi(), tmp_path / "theirs.json")
    found = read_hypergraph(tmp_path / "theirs.json")
    order = found.edge_ids.get_indexer(H.edge_ids)  # xgi lists the edges in the order of a set
    assert facts(found._select(order, found.weights[order])) == facts(H)


@pytest.mark.parametrize("code", ["", "0", "1", "10", "11"])
@pytest.mark.parametrize("end", ["\n", " \t\r\n", "\n\n% a comment\n"])
def test_hmetis_with_each_weight_code(read, code, end):
    weighted = code.endswith("1")
    lines = [
        "% nets",
        f"2 4 {code}",
        "5 " * weighted + "1 2",
        "0 " * weighted + "3  2 1",
        *["7"] * 4 * (len(code) == 2),
    ]
    expected = from_edges([[1, 2], [1, 2, 3]], weights=[5, 0] if weighted else None, vertices=range(1, 5))
    assert facts(read(end.join([*lines, ""]), "hmetis")) == facts(expected)


def test_a_header_allocates_nothing(read):
    read("1 2\n1 2", "hmetis")
    tracemalloc.start()
    try:
        H = read("1 2000000000\n1 2000000000", "hmetis")
        for header in ("1 1000000000000", "1000000000000 2", "1 2000000000 10"):
            with pytest.raises(ValueError, match=r"line \d: the header .*claims .*,000,000,000"):
                read(f"{header}\n1 2", "hmetis")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
    assert (H.n_vertices, H.edges) == (2 * 10**9, ((1, 2 * 10**9),))


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n3,10",
        "\ufeff# groups\r\n1 2  3 \r\n\r\n3\t10\r\n",
        "sep=;\n1;2;3\n3;10;\n;;\n",
        '"1","2","3"\n"3","10",""',
        "1, 2, 3\n3 10",
        "1.0 2.0 3.0\n3.000e+00 1.000e+01",
    ],
)
def test_edges_as_people_save_them(read, text):
    assert read(text, "edges").edges == ((1, 2, 3), (3, 10))


def test_ids_that_are_text(read):
    assert read('Ann Lee, "Bo, Jr."\nAnn Lee, 7', "edges").edges == (("Ann Lee", "Bo, Jr."), ("7", "Ann Lee"))
    assert read("007 7", "edges").edges == (("007", "7"),)
    assert read("1 2\n2 x", "edges", text_ids=True).edges == (("1", "2"), ("2", "x"))


def test_arcs_and_pairs(read):
    assert read("tails\theads\n1,2\t3\n\t1\n3\t\n", "arcs").edges == (((1, 2), (3,)), ((), (1,)), ((3,), ()))
    assert read('"1,2"\t"3"', "arcs").edges == (((1, 2), (3,)),)
    H = read("source,target,weight\na,b,0.5\nb,c,1\n", "pairs")
    assert facts(H) == facts(from_arcs([("a", "b"), ("b", "c")], weights=[0.5, 1]))
    assert not read("# Undirected graph: roads\n# FromNodeId\tToNodeId\n1\t2", "pairs").directed
    assert read("1 2", "pairs", directed=False).edges == ((1, 2),)


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("hmetis", "", "line 1: expected the counts"),
        ("hmetis", "% c\n1 2 7\n1 2", "line 2: expected the counts"),
        ("hmetis", "3 2\n1 2\n1 2\n", "line 3: the header on line 1 claims 3 edges, but 2"),
        ("hmetis", "1 2\n1 2\n% c\n2 1\n1", "line 4: the header on line 1 claims 1 edges, but 3"),
        ("hmetis", "2 3\n1 2\n\n3 4", "line 4: a vertex must be an integer from 1 to 3.*'4'"),
        ("hmetis", "1 3\n0 1", "line 2: a vertex must .*'0'"),
        ("hmetis", "1 3 1\n-2 1 2", "line 2: a weight must"),
        ("hmetis", "1 2 10\n1 2\n1\n1 2", "line 4, of a vertex: a weight must"),
        ("edges", "members\n1,2\n2,3", "line 1: 'members' stands among integer ids"),
        ("edges", "1 2 0.5\n2 3 1.5", "line 1: '0.5' stands among"),
        ("edges", 'a,"b"\n"c,d', "line 2: the quotes"),
        ("arcs", "1\t2\n1 2", "line 2: expected tails, one tab"),
        ("pairs", "1 2\n1 2 3 4", "line 2: expected two vertices"),
        ("pairs", "1,2,3\n1,,3", "line 2: expected two vertices"),
        ("pairs", "a\tb\t0.5\n\tb\t2", "line 2: expected two vertices"),
        ("edges", "a,b\n#cats,#dogs", "line 2: .* may be an edge or a comment"),
        ("edges", "#N/A,2\n1,2", "line 1: .* may be an edge or a comment"),
        ("pairs", "1 2 nan", "line 1: a weight must"),
        ("pairs", "1;2;0,5", "line 1: .*Pass delimiter=';' or delimiter=','"),
        ("pairs", "1;2;1\n2;3;1\n1;3;0,5", "line 3: a weight must .*'0,5'"),
        ("hif", '{\n"incidences": [,]}', "line 2: this is not JSON"),
        ("hif", "[]", 'line 1: .*"incidences"'),
        ("hif", '{"incidences": [1]}', '"incidences": expected a list of objects'),
        ("hif", '{"incidences": [], "network-type": "x"}', '"network-type": expected'),
        ("hif", '{"incidences": [{"edge": 1}]}', r'incidences\[0\]: "node" must'),
        (
            "hif",
            '{"incidences": [{"edge": 1, "node": 1, "direction": "in"}]}',
            r'incidences\[0\]: "direction"',
        ),
        ("hif", '{"incidences": [], "edges": [{"edge": 1, "weight": -1}]}', r"edges\[0\]: a weight must"),
        (
            "hif",
            json.dumps({"incidences": [], "edges": [{"edge": 1, "weight": w} for w in (1, 2)]}),
            ".* already has",
        ),
    ],
)
def test_errors_name_the_file_the_place_and_the_cause(read, format, text, message):
    with pytest.raises(ValueError, match=f"file, {message}"):
        read(text, format)


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2"])
@pytest.mark.parametrize(
    ("format", "H"),
    [
        ("hif", from_edges({"é": ['"\n', 1], 5: []}, weights=[1e-8 / 3, 0], vertices=["1", '"\n', 1])),
        ("hif", from_arcs([([1, 2], [2, 3]), ([], [1])])),
        ("hif", Hypergraph.from_networkx(nx.karate_club_graph())),
        ("hmetis", from_edges([[1, 3], [2], [1, 3]], weights=[1e8, 0, 2], vertices=[3, 4, 2, 1])),
        ("edges", from_edges([[-5, 10**20], [7]])),
        ("edges", from_edges([["#a", "b c", 'd"', "e,f"], ["b c"]])),
        ("arcs", from_arcs([(["a", "b"], ["b", "c d"]), ([], ["a"]), (["a"], [])])),
        ("pairs", from_arcs([(1, 2), (2, 2)], weights=[0.1, 1])),
        ("pairs", from_edges([["a", "b c"], ["a"]])),
        *((format, from_edges([])) for format in ("hif", "hmetis", "edges", "pairs")),
    ],
)
def test_what_is_written_reads_back_the_same(format, H, suffix, tmp_path):
    write_hypergraph(H, tmp_path / f"file{suffix}", format=format)
    assert facts(read_hypergraph(tmp_path / f"file{suffix}", format=format)) == facts(H)


NAMES = st.lists(st.text(' \t\n\r,;"#%01.ae\0\u00a0', max_size=3) | st.integers(0, 1), min_size=1, max_size=3)


@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=2), st.sampled_from(["edges", "arcs", "pairs"]))
def test_any_names_read_back_or_are_refused(tmp_path_factory, arcs, format):
    path = tmp_path_factory.getbasetemp() / "names"
    H = {
        "edges": from_edges([t for t, _ in arcs]),
        "arcs": from_arcs(arcs),
        "pairs": from_arcs([(t[0], h[0]) for t, h in arcs]),
    }[format]
    try:
        write_hypergraph(H, path, format=format)
    except ValueError:
        write_hypergraph(H, path, format=format, renumber=True)
        assert np.array_equal(read_hypergraph(path, format=format).arrays.pins, H.arrays.pins)
    else:
        assert facts(read_hypergraph(path, format=format)) == facts(H)


@pytest.mark.parametrize(
    ("format", "H", "what"),
    [
        ("hif", from_edges([CardinalityEdge([1, 2], [0, 1, 0])]), "cardinality"),
        ("hif", from_edges([[(0, 1), (1, 1)]]), r"the id \(0, 1\)"),
        ("hmetis", from_arcs([(1, 2)]), "arcs"),
        ("hmetis", from_edges([[0, 1]]), "vertex ids other than 1 to 2"),
        ("hmetis", from_edges([[1, 2]], weights=[0.5]), "weights that are not whole"),
        ("hmetis", from_edges([[]]), "an empty edge"),
        ("edges", from_edges([[1, 2]], weights=[2]), "weights"),
        ("edges", from_edges([[1]], vertices=[1, 2]), "isolated vertices"),
        ("edges", from_edges({"name": [1, 2]}), "the names of edges"),
        ("edges", from_edges([["1", "2"]]), "the vertex id '1'"),
        ("arcs", from_edges([[1, 2]]), "undirected edges"),
        ("pairs", from_edges([[1, 2, 3]]), "an edge that is not a pair"),
    ],
)
def test_a_writer_refuses_what_its_format_cannot_hold(format, H, what, tmp_path):
    with pytest.raises(ValueError, match=f"cannot hold {what}"):
        write_hypergraph(H, tmp_path / "file", format=format)
    assert list(tmp_path.iterdir()) == []


def test_the_suffix_tells_the_format_or_it_asks(tmp_path):
    write_hypergraph(from_edges([["a", "c"], ["b"]]), tmp_path / "A.HGR.gz", renumber=True)
    assert gzip.decompress((tmp_path / "A.HGR.gz").read_bytes()) == b"2 3\n1 3\n2\n"
    with pytest.raises(ValueError, match="does not tell its format"):
        read_hypergraph(tmp_path / "a.txt")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("the disk is full")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        write_hypergraph(from_edges([[1, 2]]), tmp_path / "a.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
