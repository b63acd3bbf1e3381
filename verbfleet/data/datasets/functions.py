"""DuckDB's aggregate and window functions, by how the order of their rows can change their result."""

ORDER_FREE = {
    *(
        "approx_count_distinct",
        "bit_and",
        "bit_or",
        "bit_xor",
        "bitstring_agg",
        "bool_and",
        "bool_or",
        "count",
    ),
    *("count_if", "count_star", "countif", "decimal_average", "histogram", "histogram_exact", "mad", "max"),
    *("median", "min", "percentile_cont", "percentile_disc", "quantile", "quantile_cont", "quantile_disc"),
    *("regr_count", "sum_no_overflow"),
}
EXACT_UNLESS_FLOAT = {"avg", "mean", "sum"}
ROUNDING = EXACT_UNLESS_FLOAT | {
    *("approx_quantile", "approx_top_k", "corr", "covar_pop", "covar_samp", "entropy", "favg", "fsum"),
    *(
        "kahan_sum",
        "kurtosis",
        "kurtosis_pop",
        "product",
        "regr_avgx",
        "regr_avgy",
        "regr_intercept",
        "regr_r2",
    ),
    *(
        "regr_slope",
        "regr_sxx",
        "regr_sxy",
        "regr_syy",
        "sem",
        "skewness",
        "stddev",
        "stddev_pop",
        "stddev_samp",
    ),
    *("sumkahan", "var_pop", "var_samp", "variance"),
}
"""The order changes only how they round or estimate, so any fixed order will do."""
SEQUENTIAL = {"array_agg", "first", "group_concat", "last", "list", "listagg", "string_agg"}
"""Their result shows the order."""
CHOOSING = SEQUENTIAL | {
    *("any_value", "arbitrary", "arg_max", "arg_max_null", "arg_max_nulls_last", "arg_min", "arg_min_null"),
    *("arg_min_nulls_last", "argmax", "argmin", "max_by", "min_by", "mode", "variant_group_object"),
}
"""The order decides which rows they take."""
TAKING_NO_ORDER = {
    *("combine_aggr", "geomean", "geometric_mean", "json_group_array", "json_group_object"),
    *("json_group_structure", "lttb", "variant_group_array", "wavg", "weighted_avg"),
}
"""They depend on the order, but cannot be given one. Most are macros around another aggregate."""
AGGREGATES = ORDER_FREE | ROUNDING | CHOOSING | TAKING_NO_ORDER

RANKING = {"cume_dist", "dense_rank", "percent_rank", "rank", "rank_dense"}
"""Window functions that give tied rows the same value."""
COUNTING = {"lag", "lead", "ntile", "row_number"}
"""Window functions that ignore their frame."""
FRAME_VALUES = {"first_value", "last_value", "nth_value"}

UNNESTING = {"generate_subscripts", "regexp_split_to_table", "unlist", "unnest"}
