# switchboard run hello.yaml --set name=Ada
name: hello
params:
  name: world
steps:
  - id: greet
    run: printf 'Hello, %s' {{params.name}}
  - id: today
    run: date
  - id: both # its references make it wait for the other two, which run at once
    run: printf '%s! It is %s' {{step:greet.output}} {{step:today.output}}
