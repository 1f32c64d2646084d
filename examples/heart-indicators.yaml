# Heart disease in the CDC's BRFSS 2020, as cleaned by Kamil Pytlak.
# $ fedchain data split $DATA/heart-indicators --format Table --label HeartDisease --out out/heart-indicators
apiVersion: fedchain.io/v1alpha1
kind: Consortium
metadata: {name: trial}
spec: {ledger: {type: Embedded}, store: {type: Folder}}
---
apiVersion: fedchain.io/v1alpha1
kind: MECZone
metadata: {name: zone-1}
spec: {consortium: trial}
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-1}
spec:
  zone: zone-1
  datasets:
    - name: heart-indicators
      path: ../out/heart-indicators/table/hospital-1.csv
      format: Table
      label: HeartDisease
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-2}
spec:
  zone: zone-1
  datasets:
    - name: heart-indicators
      path: ../out/heart-indicators/table/hospital-2.csv
      format: Table
      label: HeartDisease
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-3}
spec:
  zone: zone-1
  datasets:
    - name: heart-indicators
      path: ../out/heart-indicators/table/hospital-3.csv
      format: Table
      label: HeartDisease
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-4}
spec:
  zone: zone-1
  datasets:
    - name: heart-indicators
      path: ../out/heart-indicators/table/hospital-4.csv
      format: Table
      label: HeartDisease
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-5}
spec:
  zone: zone-1
  datasets:
    - name: heart-indicators
      path: ../out/heart-indicators/table/hospital-5.csv
      format: Table
      label: HeartDisease
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: TrainingTask
metadata: {name: heart-indicators}
spec:
  consortium: trial
  dataset: heart-indicators
  model: {name: linear}
  privacy: {epsilon: 1}
  evaluation:
    validation: {path: ../out/heart-indicators/table/validation.csv, format: Table, label: HeartDisease}
    test: {path: ../out/heart-indicators/table/test.csv, format: Table, label: HeartDisease}
