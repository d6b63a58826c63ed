# annex creates its APIServices, and has more names in its certificate.
apiService:
  create: false
tls:
  extraNames: [annex.example.com, 192.0.2.1]
