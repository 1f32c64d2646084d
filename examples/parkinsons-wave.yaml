# Parkinson's wave drawings, as wave/training/healthy/V01HE02.png. Needs the imaging extra. Unmeasured.
# $ fedchain data split $DATA/drawings/wave --format Images --patient-pattern 'V\d+[HP]' --hospitals 3 --out out/parkinsons-wave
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
    - name: parkinsons-wave
      path: ../out/parkinsons-wave/images/hospital-1
      format: Images
      labels: labels.csv
      label: label
      patient: patient
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-2}
spec:
  zone: zone-1
  datasets:
    - name: parkinsons-wave
      path: ../out/parkinsons-wave/images/hospital-2
      format: Images
      labels: labels.csv
      label: label
      patient: patient
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-3}
spec:
  zone: zone-1
  datasets:
    - name: parkinsons-wave
      path: ../out/parkinsons-wave/images/hospital-3
      format: Images
      labels: labels.csv
      label: label
      patient: patient
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: TrainingTask
metadata: {name: parkinsons-wave}
spec:
  consortium: trial
  dataset: parkinsons-wave
  model: {name: resnet50}
  privacy: {enabled: false}    # a few dozen people are too few for an ε each
  evaluation:
    validation: {path: ../out/parkinsons-wave/images/validation, format: Images, labels: labels.csv, label: label, patient: patient}
    test: {path: ../out/parkinsons-wave/images/test, format: Images, labels: labels.csv, label: label, patient: patient}
