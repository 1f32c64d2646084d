# Lung nodules of LIDC-IDRI (Armato et al.; CC BY 3.0), as class/exam/nodule/slice.png. Needs the imaging extra.
# $ fedchain data split $DATA/lidc --format Images --patient-pattern '/([^/]+)/' --out out/lidc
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
    - name: lidc
      path: ../out/lidc/images/hospital-1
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
    - name: lidc
      path: ../out/lidc/images/hospital-2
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
    - name: lidc
      path: ../out/lidc/images/hospital-3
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
    - name: lidc
      path: ../out/lidc/images/hospital-4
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
    - name: lidc
      path: ../out/lidc/images/hospital-5
      format: Images
      labels: labels.csv
      label: label
      patient: patient
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: TrainingTask
metadata: {name: lidc}
spec:
  consortium: trial
  dataset: lidc
  model: {name: resnet50, imageSize: 64}
  privacy: {enabled: false}
  evaluation:
    validation: {path: ../out/lidc/images/validation, format: Images, labels: labels.csv, label: label, patient: patient}
    test: {path: ../out/lidc/images/test, format: Images, labels: labels.csv, label: label, patient: patient}
