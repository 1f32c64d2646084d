# Pneumonia in children's chest X-rays (Kermany, Zhang and Goldbaum; CC BY 4.0). Needs the imaging extra.
# $ fedchain data split $DATA/chest-xray --format Images --patient-pattern 'person\d+|(?:NORMAL2-)?IM-\d+' --out out/chest-xray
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
    - name: chest-xray
      path: ../out/chest-xray/images/hospital-1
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
    - name: chest-xray
      path: ../out/chest-xray/images/hospital-2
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
    - name: chest-xray
      path: ../out/chest-xray/images/hospital-3
      format: Images
      labels: labels.csv
      label: label
      patient: patient
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-4}
spec:
  zone: zone-1
  datasets:
    - name: chest-xray
      path: ../out/chest-xray/images/hospital-4
      format: Images
      labels: labels.csv
      label: label
      patient: patient
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hospital-5}
spec:
  zone: zone-1
  datasets:
    - name: chest-xray
      path: ../out/chest-xray/images/hospital-5
      format: Images
      labels: labels.csv
      label: label
      patient: patient
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: TrainingTask
metadata: {name: chest-xray}
spec:
  consortium: trial
  dataset: chest-xray
  model: {name: resnet50}
  privacy: {epsilon: 1}    # or {enabled: false}
  evaluation:
    validation: {path: ../out/chest-xray/images/validation, format: Images, labels: labels.csv, label: label, patient: patient}
    test: {path: ../out/chest-xray/images/test, format: Images, labels: labels.csv, label: label, patient: patient}
