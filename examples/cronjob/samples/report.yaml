apiVersion: examples.wopf.dev/v2
kind: CronJob
metadata:
  name: report
spec:
  schedule: {minute: "*/2"}
  timeZone: Europe/Berlin
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: report, image: busybox, command: [date]}
