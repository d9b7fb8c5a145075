"""Edge lists as other programs write them. A bar stands for a line break."""

import pytest

from nbopt.io import read_hypergraph

GEPHI = "Source,Target,Type,Id,Weight|ann,bo,Undirected,0,2"
BANNER = "%%MatrixMarket matrix coordinate"


@pytest.fixture
def read(tmp_path):
    def from_text(text, format="pairs", name="file", **options):
        (tmp_path / name).write_text(text.replace("|", "\n"), "utf-8")
        return read_hypergraph(tmp_path / name, format=format, **options)

    return from_text


def described(H):
    """Such as "ann-bo*2 bo>cy", for an edge of weight 2 and an arc."""
    ends = [f"{e[0][0]}>{e[1][0]}" if H.directed else "-".join(map(str, e)) for e in H.edges]
    return " ".join(each + f"*{w:g}" * int(w != 1) for each, w in zip(ends, H.weights, strict=True))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("ann,bo,cy|bo,R&amp;D|cy,di", {}, "ann-bo-cy R&amp;D-bo cy-di"),
        ("ann bo cy|bo R,D|cy di", {}, "ann-bo-cy R,D-bo cy-di"),
        ("ann,bo|bo,a\tb|cy,di", {}, "ann-bo a\tb-bo cy-di"),
        ("Ann Lee,Bo Kim|Cy Day|Bo Kim,Di", {}, "Ann Lee-Bo Kim Cy Day Bo Kim-Di"),
        ("Lee, Ann;bo|bo;cy", {}, "Lee, Ann-bo bo-cy"),
        ("Lee, Ann\tKim, Bo", {}, "Kim, Bo-Lee, Ann"),
        ("a,b;c", {"delimiter": ";"}, "a,b-c"),
        ("a:b:c", {"delimiter": ":"}, "a-b-c"),
        ("node1,node2,node3|a,b,c|c,d,", {}, "a-b-c c-d"),
        ("#my groups|a,b", {}, "a-b"),
        ("#a,b|b,c", {"comment": None}, "#a-b b-c"),
        ("#a,b|b,c", {"comment": "#"}, "b-c"),
        ("1,2|#2,3|3,4", {}, "1-2 3-4"),
    ],
)
def test_hyperedges(read, text, options, expected):
    assert described(read(text, "edges", **options)) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("src dst time|1 2 1700000000", {}, "1>2"),
        ("# src dst time|1 2 1700000000", {}, "1>2"),
        ("#FromNodeId\tToNodeId\tweight|a\tb\t3", {}, "a>b*3"),
        ("# source_id target_id trust_value|1 2 .8", {}, "1>2*0.8"),
        ("src,dst,cost|1,2,7", {"columns": ("src", "dst", "cost")}, "1>2*7"),
        ("src,dst,weight|1,2,7", {"columns": (1, 0, None)}, "2>1"),
        ("citing,cited|1,2", {"columns": ["citing", "cited"]}, "1>2"),
        ("1 2 {}|2 3 {'a': 1}", {"columns": (0, 1)}, "1>2 2>3"),
        (GEPHI, {}, "ann-bo*2"),
        (GEPHI, {"directed": True}, "ann>bo*2 bo>ann*2"),
        (GEPHI + "|bo,cy,Directed,1,3", {}, "ann>bo*2 bo>cy*3 bo>ann*2"),
        ("Id;Weight;Target;Label;Source|0;2;bo;;ann", {}, "ann>bo*2"),
        (",source,target|0,ann,bo", {}, "ann>bo"),
        ("u,v,weight|ann,bo,2", {}, "ann>bo*2"),
        ("node1,node2|ann,bo", {}, "ann>bo"),
        ("u,v|ann,bo", {}, "ann>bo"),
        ("u,v|v,w", {}, "u>v v>w"),
        ("id_1,id_2|0,1", {}, "0>1"),
        ("node1,node2|node3,node4", {}, "node1>node2 node3>node4"),
        ("start,end|end,x", {}, "start>end end>x"),
        ("a1,a2|b1,b2", {}, "a1>a2 b1>b2"),
        ("Source,Target|#vote,ann|bo,#vote", {}, "#vote>ann bo>#vote"),
        ("Source,Target|# a note, with a comma|bo,ann", {}, "bo>ann"),
        ("1,2,|2,3,", {}, "1>2 2>3"),
        ("% bip unweighted|1 1|2 1", {}, "left:1-right:1 left:2-right:1"),
        ("% asym posweighted|% 1 2 2|1 2 5 1082040961", {}, "1>2*5"),
        ("% sym positive|1\t2\t3\t17", {}, "1-2*3"),
        ("1 2 5 1082040961", {}, "1>2*5"),
        (f"{BANNER} pattern symmetric|4 4 3|2 1|3 2|3 1", {}, "1-2 2-3 1-3"),
        (f"{BANNER} pattern symmetric|2 2 1|2 1", {"directed": True}, "2>1 1>2"),
        (f"{BANNER} real general|% a note|3 3 2|2 1 0.5|1 3 2", {}, "2>1*0.5 1>3*2"),
        (f"{BANNER} real symmetric|3 3 1|2 1 -4", {"columns": (0, 1)}, "1-2"),
        (f"{BANNER} integer general|2 3 2|1 1 4|2 3 1", {}, "left:1-right:1*4 left:2-right:3"),
        ("%%MatrixMarket matrix array real general|2 2|0|3|0|0", {}, "2>1*3"),
    ],
)
def test_pairs(read, text, options, expected):
    assert described(read(text, **options)) == expected


def test_matrix_market_keeps_its_isolated_vertices(read):
    H = read(f"{BANNER} pattern symmetric|4 4 3|2 1|3 2|3 1", None, "graph.mtx")
    assert (H.vertices.tolist(), H.n_edges, H.directed) == ([1, 2, 3, 4], 3, False)


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("edges", "ann,bo|bo,R&amp;D", "line 2: .*delimiter=';' or delimiter=','"),
        ("edges", "a,b;c|d,e;f", "line 1: .*delimiter="),
        ("edges", "a b|#c d|d #c", "line 2: .*comment=None"),
        ("edges", "% bip unweighted|1 1", 'line 2: .*format="pairs"'),
        ("edges", GEPHI, 'line 1: .*format="pairs"'),
        ("edges", f"{BANNER} pattern general|2 2 1|2 1", 'line 1: .*format="pairs"'),
        ("pairs", "#vote,ann|bo,cy", "line 1: .*comment=None"),
        ("pairs", "a,b,2|b,c,|c,d,1", "line 2: a weight must .*''"),
        ("pairs", "a b 2|b c", "line 2: expected two vertices and a weight"),
        ("pairs", "a b|b c 2", "line 2: expected two vertices in 2 fields"),
        ("pairs", "source,target,weight|a,b,|b,c,2", "line 2: a weight must"),
        ("pairs", "source,target|Lee, Ann,bo", "line 2: expected two vertices"),
        ("pairs", "source,target,weight_a,weight_b|a,b,1,2", "line 1: each of .*columns="),
        ("pairs", "1 2 1082040961", r"line 1: .*a time or a weight.*columns=\(0, 1\)"),
        ("pairs", GEPHI + "|bo,cy,Undirectd,1,3", "line 3: the type is neither.*directed="),
        ("pairs", "1 2 3 4", "line 1: .*columns="),
        ("pairs", "citing,cited|1,2", "line 1: 'citing' stands among integer ids.*columns="),
        ("pairs", f"{BANNER} real general|2 2 1|2 1 -1", r"as MatrixMarket: .*columns=\(0, 1\)"),
        ("pairs", f"{BANNER} pattern general|2 2 2|2 1", "as MatrixMarket: .*[Tt]runcated"),
        ("pairs", f"{BANNER} pattern general|2 2 99999999999|2 1", "as MatrixMarket: the header claims"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(read, format, text, message):
    with pytest.raises(ValueError, match=f"file, {message}"):
        read(text, format)


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("pairs", {"columns": ("a", "z")}, r"columns names \['a', 'z'\]"),
        ("pairs", {"columns": "ab"}, "columns must"),
        ("pairs", {"columns": (0, 0)}, "columns must"),
        ("pairs", {"columns": (0, 5)}, "line 1: expected two vertices"),
        ("pairs", {"delimiter": "::"}, "delimiter must"),
        ("pairs", {"comment": ""}, "comment must"),
        ("edges", {"columns": (0, 1)}, "columns is for"),
        ("hmetis", {"delimiter": ","}, "delimiter is for"),
    ],
)
def test_bad_options(read, format, options, message):
    with pytest.raises(ValueError, match=message):
        read("a,b|c,d", format, **options)
