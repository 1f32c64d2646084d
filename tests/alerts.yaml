# For promtool. Each alert is quiet while all is well, and then fires for the right thing.
rule_files: [../charts/fedchain/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'fedchain_task_stuck{namespace="n", task="bad"}', values: 1x30}
      - {series: 'fedchain_task_stuck{namespace="n", task="paused"}', values: 1x30}
      - {series: 'fedchain_task_phase{namespace="n", task="paused", phase="Suspended"}', values: 1x200}
      - {series: 'fedchain_task_rounds_closed{namespace="n", task="paused"}', values: 3x200}
      - {series: 'fedchain_task_phase{namespace="n", task="slow", phase="Running"}', values: 1x200}
      - {series: 'fedchain_task_rounds_closed{namespace="n", task="slow"}', values: 0+1x30 30x170}
      - {series: 'fedchain_hospital_present{namespace="n", task="slow", hospital="a"}', values: 1x10 0x20}
      - {series: 'fedchain_hospital_present{namespace="n", task="slow", hospital="b"}', values: 1x10 0x3 1x20}
      - {series: 'fedchain_hospital_budget_epsilon{hospital="a", dataset="d"}', values: 3x30}
      - {series: 'fedchain_hospital_budget_left_epsilon{hospital="a", dataset="d"}', values: 1x10 0.2x20}
      - {series: 'fedchain_certificate_expiry_timestamp_seconds{namespace="n", holder="edge"}', values: 2595000x200}
      - {series: 'kubelet_volume_stats_capacity_bytes{persistentvolumeclaim="fedchain-state-a"}', values: 100x30}
      - {series: 'kubelet_volume_stats_available_bytes{persistentvolumeclaim="fedchain-state-a"}', values: 50x10 5x20}
      - {series: 'kubelet_volume_stats_capacity_bytes{persistentvolumeclaim="other"}', values: 100x30}
      - {series: 'kubelet_volume_stats_available_bytes{persistentvolumeclaim="other"}', values: 5x30}
      - {series: 'fedchain_ledger_failures_total{namespace="n"}', values: 0 2x9 2+60x20}
      - {series: 'up{namespace="n", fedchain_component="edge"}', values: 1x10 0x20}
      - {series: 'fedchain_resource_ready{kind="HospitalClient", name="far"}', values: 1x2 0x28}
      - {series: 'up{namespace="n", job="other"}', values: 0x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, task, hospital) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="FedChainTaskStuck", task="bad"}', value: 1}
          - {labels: '{alertname="FedChainHospitalLost", hospital="a"}', value: 1}
          - {labels: '{alertname="FedChainBudgetNearlySpent", hospital="a"}', value: 1}
          - {labels: '{alertname="FedChainNotReady"}', value: 1}
          - {labels: '{alertname="FedChainDiskNearlyFull"}', value: 1}
          - {labels: '{alertname="FedChainLedgerDown"}', value: 1}
          - {labels: '{alertname="FedChainPartDown"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 100m, exp_samples: []}
      - expr: count by (alertname, task, holder) (ALERTS{alertstate="firing"})
        eval_time: 160m
        exp_samples:
          - {labels: '{alertname="FedChainTaskStalled", task="slow"}', value: 1}
          - {labels: '{alertname="FedChainCertificateExpiring", holder="edge"}', value: 1}
