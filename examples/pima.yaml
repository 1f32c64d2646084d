# The Pima Indians diabetes table, in which a zero means that nothing was measured.
# $ fedchain data split $DATA/diabetes.csv --format Table --label Outcome --hospitals 3 --missing Glucose=0 --missing BloodPressure=0 --missing SkinThickness=0 --missing Insulin=0 --missing BMI=0 --out out/pima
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
    - name: pima
      path: ../out/pima/table/hospital-1.csv
      format: Table
      label: Outcome
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-2}
spec:
  zone: zone-1
  datasets:
    - name: pima
      path: ../out/pima/table/hospital-2.csv
      format: Table
      label: Outcome
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-3}
spec:
  zone: zone-1
  datasets:
    - name: pima
      path: ../out/pima/table/hospital-3.csv
      format: Table
      label: Outcome
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: TrainingTask
metadata: {name: pima}
spec:
  consortium: trial
  dataset: pima
  model: {name: linear}
  privacy: {epsilon: 1}
  evaluation:
    validation:
      path: ../out/pima/table/validation.csv
      format: Table
      label: Outcome
      # The model keeps these, and reads new files by them.
      missing: {Glucose: "0", BloodPressure: "0", SkinThickness: "0", Insulin: "0", BMI: "0"}
    test: {path: ../out/pima/table/test.csv, format: Table, label: Outcome}
