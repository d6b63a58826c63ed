apiVersion: example.com/v1
kind: Report
metadata:
  name: shop
spec:
  image: registry.example.com/shop:1.4
  findings:
    - {id: EX-2027-0001, severity: High, title: The parser reads past the end of its buffer}
