"""The built-in objectives, each written as a user would write one.

`coverage`, `facility_location`, `feature_based` and `laminar` each hold the objectives of that name, and
`pairwise` holds quadratics, revenue and cuts. `exemplars` builds facility location from points. `matrices`
converts and checks the input of them all.
"""
