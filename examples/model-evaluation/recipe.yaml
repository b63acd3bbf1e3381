recipe_id: model-evaluation
title: Churn model evaluation
goal: Measure a model's scores against what happened, and block if its ROC AUC is under 0.8.
steps:
  - step_id: predictions
    node_id: ingest.csv_rows

  - step_id: labelled
    node_id: feature.flag
    in: {rows: predictions.rows}
    params: {field: churned, values: ["yes"], ignore_case: true, output_field: label}

  - step_id: at_threshold
    node_id: eval.binary_metrics
    in: {rows: labelled.rows}
    params: {score_field: score, threshold: 0.5}

  - step_id: ranking
    node_id: eval.ranking_metrics
    in: {rows: labelled.rows}
    params: {score_field: score}

  - step_id: good_enough
    node_id: validate.assert_metric
    in: {metrics: ranking.eval_metrics}
    params: {metric_key: roc_auc, op: gte, threshold: 0.8}

  # A calibrated model's mean score is close to the mean label in each group.
  - step_id: by_plan
    node_id: agg.group_by
    in: {rows: labelled.rows}
    params: {group_fields: [plan], mean_fields: [score, label]}

  - step_id: table
    node_id: format.table
    in: {rows: by_plan.rows}

  - step_id: report
    node_id: format.markdown_report
    in: {summary_table: table.table, headline_metrics: good_enough.metrics}
    params: {title: Churn model evaluation}
