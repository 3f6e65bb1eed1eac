<?xml version='1.0' encoding='utf-8'?>
<testsuites name="chargeproof" tests="15" failures="1" errors="0" time="1.56">
  <testsuite name="chargeproof.idempotent" tests="15" failures="1" errors="0" skipped="4" time="1.56" timestamp="2027-01-04T17:21:05">
    <properties>
      <property name="verdict" value="fail" />
      <property name="truth" value="witness" />
      <property name="seed" value="1" />
      <property name="subject.charges" value="sha256:e18cfd2e90b3b77e4d9dd768cdf47f3189591cb3fd0c3f240678b3b7114a5a21" />
    </properties>
    <testcase classname="chargeproof.idempotent" name="cross-caller">
      <system-out>Exercised 8 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="double-effect">
      <failure message="one key, two provider commits" type="double-effect">✗ double-effect   one key, two provider commits             needs: provider-reply-lost

  1  caller   → POST /charges    key 9dbc…  amount 1200
     provider ✓ committed e_01, then closed the connection
     caller   ← 502
  2  caller   → POST /charges    key 9dbc…  amount 1200  (audit)
     provider ✓ committed e_02                              ← the second charge
     caller   ← 201 e_02

  Claim the key durably before calling the provider, and keep the claim until you know that nothing
  committed. A lost reply, a timeout or a crash is not a failure.
  Reproduced 10 of 10:  chargeproof replay reports/sample/findings/1.json --target reports/sample/demo/chargeproof.toml</failure>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="changed-content">
      <skipped message="broken too, by the cause of the double-effect finding" />
    </testcase>
    <testcase classname="chargeproof.idempotent" name="invented-success">
      <system-out>Exercised 68 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="invented-failure">
      <system-out>Exercised 51 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="lost-result">
      <system-out>Exercised 27 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="lost-work">
      <skipped message="untested: the target accepted no work for later" />
    </testcase>
    <testcase classname="chargeproof.idempotent" name="unstable-replay">
      <system-out>Exercised 54 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="wrong-amount">
      <system-out>Exercised 232 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="false-refusal">
      <system-out>Exercised 17 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="invalid-accepted">
      <skipped message="untested: list invalid requests, or name an `openapi` document to fuzz from" />
    </testcase>
    <testcase classname="chargeproof.idempotent" name="schema-violation">
      <system-out>Exercised 113 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="stuck-key">
      <system-out>Exercised 17 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="undocumented-status">
      <system-out>Exercised 113 times.</system-out>
    </testcase>
    <testcase classname="chargeproof.idempotent" name="lax-validation">
      <skipped message="untested: name an `openapi` document, and run the fuzz phase" />
    </testcase>
    <system-out>This run was partial: only the phases sweep; only the faults provider-reply-lost.</system-out>
  </testsuite>
</testsuites>
