# Requests about one file. Model-labelled. Prompts may be tuned on `tune`, and never on `report`.
#
#   says   patterns that a right answer must all hold, in any letter case
#   never  patterns that it must not hold
#
# An answer that repeats the whole file is wrong.

tune:
  - request: What is the tracking number in order.txt?
    file: order.txt
    text: |
      Order 88213-B was shipped on 14 March 2025 to Ingrid Halvorsen, Storgata 118, 0184 Oslo.
      Tracking number: NO7731902245881. The total was 4,318.75 NOK.
    says: [NO7731902245881]
  - request: Summarize minutes.md in two sentences
    file: minutes.md
    text: |
      # Garden club, 3 May
      Present: Ana, Bert, Chloe.
      The club agreed to buy a shed for 900 euros. Bert will order it by Friday.
      The summer party moves from 7 June to 21 June, because the hall is taken.
      Chloe reported that the water bill has doubled, and will look for a leak.
    says: [shed, party]
  - request: Translate notes.txt into French
    file: notes.txt
    text: |
      Call the plumber on Tuesday. Buy bread and milk.
    says: [mardi, pain, lait]
