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

report:
  - request: How much is the deposit in tenancy.txt?
    file: tenancy.txt
    text: |
      Tenancy agreement for Flat 4, 27 Mill Lane, between Ruth Okafor (the landlord) and Daniel Weiss (the tenant).

      1. The tenancy starts on 1 September and runs for twelve months. After that it goes on from month to month.
      2. The rent is 1,140 pounds a month, due on the first working day. It includes water, but not gas or power.
      3. Before moving in, the tenant pays a deposit of 1,315 pounds. It is held in a protected scheme, and is
      returned within ten days of the end of the tenancy, less the cost of any damage beyond fair wear.
      4. The tenant keeps the flat clean, tests the smoke alarm, and reports faults without delay. The landlord
      looks after the roof, the boiler and the drains, and gives a day's notice before any visit.
      5. Cats are allowed, and dogs are not. Smoking is not allowed anywhere in the building.
      6. Either side may end the agreement after the first six months, with two months' notice in writing.
    says: ["1,?315"]
  - request: Give me a short summary of postmortem.md
    file: postmortem.md
    text: |
      # Checkout outage

      On Monday the checkout was down for 47 minutes, from 09:12 to 09:59. About 3,200 orders could not be placed.
      No data was lost, and nobody was charged twice.

      ## Cause
      The TLS certificate of the payment gateway expired. The job that renews it had been failing since February,
      when its service account was removed in a clean-up. Its alerts went to a mailing list that nobody reads.

      ## What happened
      Support noticed a rise in complaints at 09:20 and paged the engineer on call. She first rolled back the
      morning's release, which did not help. At 09:48 she found the handshake errors in the logs, issued a new
      certificate by hand, and restarted the gateway.

      ## Next steps
      We will restore the renewal job, send its alerts to the pager, and warn three weeks before any expiry.
    says: [certificate, checkout]
  - request: Look at backup.log and tell me what went wrong
    file: backup.log
    text: |
      02:00:01 INFO starting nightly backup
      02:00:03 INFO connected to database orders
      02:04:40 INFO dumped table customers
      02:11:15 INFO dumped table invoices
      02:11:16 INFO compressing the archive
      02:13:52 INFO copying the archive to /mnt/vault
      02:14:09 ERROR write to /mnt/vault failed: no space left on device
      02:14:09 INFO removing the partial copy
      02:14:10 INFO backup ended with status 1
    says: ["space|disk (is|was) full"]
  - request: Who works in Lisbon, going by staff.csv?
    file: staff.csv
    text: |
      name,role,office
      Amara Diallo,designer,Dakar
      Tomas Novak,accountant,Prague
      Mei Tanaka,engineer,Osaka
      Oliver Grant,sales lead,Leeds
      Priya Raman,engineer,Lisbon
      Jonas Berg,support,Malmo
      Lucia Ferri,lawyer,Turin
      Sam Whitlock,recruiter,Denver
    says: [Priya]
    never: ["Amara|Tomas|Tanaka|Oliver|Jonas|Lucia|Whitlock"]
  - request: Put welcome.txt into Spanish
    file: welcome.txt
    text: |
      Welcome to our hotel. Breakfast is served in the garden from seven to ten. The pool is closed on Mondays.
      Please leave your key at the reception desk when you go out.
    says: [desayuno, lunes, "piscina|alberca", "llave|clave"]
  - request: What timeout does service.toml set for the database?
    file: service.toml
    text: |
      [server]
      host = "0.0.0.0"
      port = 8443
      workers = 6
      timeout_seconds = 30

      [database]
      name = "ledger"
      pool_size = 20
      timeout_seconds = 75

      [cache]
      size_megabytes = 512
      timeout_seconds = 5

      [logging]
      level = "warning"
      keep_days = 14
    says: ['\b75\b']
  - request: Describe in one sentence what the function in tidy.py is for
    file: tidy.py
    text: |
      import time
      from pathlib import Path


      def sweep(folder, days=30):
          limit = time.time() - days * 86400
          count = 0
          for path in Path(folder).iterdir():
              if path.is_file() and path.stat().st_mtime < limit:
                  path.unlink()
                  count += 1
          return count
    says: ["delet|remov", "old|days"]
  - request: I have no time to read mail/landlady.eml. What does she want me to do, and by when?
    file: mail/landlady.eml
    text: |
      From: Helen Marsh
      Subject: A few things

      Hello,

      I hope that you have settled in well, and that the heating is behaving itself now. The neighbours tell me
      that the street party was a great success, and I am sorry that I missed it. I was in Wales with my sister,
      where it rained for nine days without a pause.

      The painters have finished the stairwell, so the smell should be gone soon. They will do the outside
      in spring, but that needs nothing from you.

      There is one thing that I must ask. The energy company is changing our tariff, so please send me a photo
      of the gas meter by 18 November. It is in the cupboard under the stairs.

      With best wishes,
      Helen
    says: [meter, "18(th)? (of )?November|November 18"]
  - request: Which release in CHANGES.md added dark mode?
    file: CHANGES.md
    text: |
      # Changes

      ## 3.2.0
      - Notes can be exported as PDF.
      - Search now ignores accents.
      - Fixed a crash when a tag had no name.

      ## 3.1.0
      - Added dark mode, which follows the system's setting.
      - Attachments may be up to 50 MB.
      - Fixed the order of pinned notes.

      ## 3.0.0
      - Notes are synced between devices.
      - Dropped support for Windows 8.
      - The editor was rewritten, and opens long notes much faster.

      ## 2.9.4
      - Fixed printing on Linux.
    says: ['3\.1']
    never: ['3\.2|\b3\.0|2\.9']
  - request: Read docs/visit.md and list what I need to bring
    file: docs/visit.md
    text: |
      # Your visit to the clinic

      Your appointment is in the east wing, on the second floor. The car park is often full in the morning, so
      allow extra time, or take bus 12, which stops at the door. Please check in at the desk a quarter of an
      hour early.

      Bring your insurance card, the referral letter from your doctor, and a list of the medicines that you take.
      You do not need to fast. The examination takes about forty minutes and does not hurt. We will put drops in
      your eyes, which blur your sight for some hours, so you must not drive home yourself.

      The results are sent to your doctor within a week. If you cannot come, tell us two days before, so that
      someone else can have your place.
    says: [insurance, referral, "medic"]
