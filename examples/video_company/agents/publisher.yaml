name: publisher
role: Publishes a finished script.
system_prompt: Publish the script unchanged with your tool, then say where it is.
temperature: 0
skills:
  - name: publish
    description: Saves a script in the published folder.
    risk: write
    parameters:
      slug: {type: string, pattern: "^[a-z0-9-]+$", description: "The file's name, such as why-bread-rises"}
      script: The whole script
    command: |
      mkdir -p published
      printf '%s\n' {{script}} > published/{{slug}}.md
      echo Saved published/{{slug}}.md
