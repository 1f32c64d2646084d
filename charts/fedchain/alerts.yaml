groups:
  - name: fedchain
    rules:
      - alert: FedChainTaskStuck
        expr: fedchain_task_stuck == 1 unless on (namespace, task) fedchain_task_phase{phase="Suspended"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The task {{ $labels.task }} cannot go on until someone acts.
          action: Run kubectl fedchain status {{ $labels.task }} -n {{ $labels.namespace }}, and do what it says.
      - alert: FedChainTaskStalled
        expr: >-
          max by (namespace, task) (fedchain_task_rounds_closed)
          == max by (namespace, task) (fedchain_task_rounds_closed offset 2h)
          and on (namespace, task) fedchain_task_phase{phase="Running"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The task {{ $labels.task }} has closed no round for two hours.
          action: Run kubectl fedchain status {{ $labels.task }} -n {{ $labels.namespace }} to see whom it waits for.
      - alert: FedChainHospitalLost
        expr: max by (namespace, hospital) (fedchain_hospital_present) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The hospital {{ $labels.hospital }} is not taking part in its running tasks.
          action: Run kubectl get hospital {{ $labels.hospital }} -o wide, and look at its Pods and its zone's edge. It rejoins by itself once it can.
      - alert: FedChainNotReady
        expr: fedchain_resource_ready == 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} is not ready. A remote hospital is not while it is away.
          action: Run kubectl fedchain doctor -n {{ $labels.namespace }}.
      - alert: FedChainBudgetNearlySpent
        expr: fedchain_hospital_budget_left_epsilon < 0.1 * fedchain_hospital_budget_epsilon
        labels: {severity: info}
        annotations:
          summary: The dataset {{ $labels.dataset }} of {{ $labels.hospital }} has under a tenth of its ε left.
          action: Plan further tasks without it, or ask whoever answers for its patients about a larger budget.
      - alert: FedChainCertificateExpiring
        expr: fedchain_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: A certificate of the kind {{ $labels.holder }} in {{ $labels.namespace }} ends within 30 days.
          action: A remote hospital must connect to renew its own, and an authority needs a new Consortium. For the others, read the operator's log.
      - alert: FedChainDiskNearlyFull
        expr: >-
          kubelet_volume_stats_available_bytes{persistentvolumeclaim=~"(data-)?fedchain-.*"}
          < 0.1 * kubelet_volume_stats_capacity_bytes
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The claim {{ $labels.persistentvolumeclaim }} is over nine tenths full.
          action: Raise storage.size on its resource.
      - alert: FedChainLedgerDown
        expr: sum by (namespace) (rate(fedchain_ledger_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Calls to the ledger in {{ $labels.namespace }} are failing.
          action: Run kubectl fedchain doctor -n {{ $labels.namespace }}, and bring back a majority of the peers and of the orderers.
      - alert: FedChainPartDown
        expr: up{fedchain_component!=""} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.fedchain_component }} in {{ $labels.namespace }} does not answer.
          action: Run kubectl fedchain doctor -n {{ $labels.namespace }}.
