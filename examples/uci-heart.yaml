# Four real hospitals' heart disease tables (Janosi, Steinbrunn, Pfisterer and Detrano; CC BY 4.0), as published.
# With no evaluation data, each hospital holds out a tenth of its patients.
# $ mkdir -p out && cp -r $DATA/uci-heart out/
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
metadata: {name: cleveland}
spec:
  zone: zone-1
  datasets:
    - name: uci-heart
      path: ../out/uci-heart/processed.cleveland.data
      format: Table
      columns: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
      categories: [cp, restecg, slope, thal]
      missing: {chol: "0", trestbps: "0"}
      label: num
      relabel: {"0": healthy, "1": disease, "2": disease, "3": disease, "4": disease}
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: hungarian}
spec:
  zone: zone-1
  datasets:
    - name: uci-heart
      path: ../out/uci-heart/processed.hungarian.data
      format: Table
      columns: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
      categories: [cp, restecg, slope, thal]
      missing: {chol: "0", trestbps: "0"}
      label: num
      relabel: {"0": healthy, "1": disease, "2": disease, "3": disease, "4": disease}
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: switzerland}
spec:
  zone: zone-1
  datasets:
    - name: uci-heart
      path: ../out/uci-heart/processed.switzerland.data
      format: Table
      columns: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
      categories: [cp, restecg, slope, thal]
      missing: {chol: "0", trestbps: "0"}
      label: num
      relabel: {"0": healthy, "1": disease, "2": disease, "3": disease, "4": disease}
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: HospitalClient
metadata: {name: va}
spec:
  zone: zone-1
  datasets:
    - name: uci-heart
      path: ../out/uci-heart/processed.va.data
      format: Table
      columns: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
      categories: [cp, restecg, slope, thal]
      missing: {chol: "0", trestbps: "0"}
      label: num
      relabel: {"0": healthy, "1": disease, "2": disease, "3": disease, "4": disease}
      trial: true
---
apiVersion: fedchain.io/v1alpha1
kind: TrainingTask
metadata: {name: uci-heart}
spec:
  consortium: trial
  dataset: uci-heart
  model: {name: linear}
  classes: [healthy, disease]
  privacy: {enabled: false}
