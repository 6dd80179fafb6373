-- pg_dump of a store in format 1, written by commit 4256e92.
-- Never edit this: every later release must open it.

SET check_function_bodies = false;

CREATE FUNCTION public.leaseproof_exchange(space text, server text, marker text, marker_ms double precision, steps json, given_ms double precision) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    now_ms double precision := coalesce(given_ms, extract(epoch FROM clock_timestamp()) * 1000);
    there leaseproof_leases;
    step record;
    missed json[] := '{}';
    landed boolean;
BEGIN
    PERFORM set_config('extra_float_digits', '1', true);
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    SELECT * INTO there FROM leaseproof_leases WHERE namespace = space AND name = '';
    IF leaseproof_server() <> server OR coalesce(there.record, '') <> marker
        OR coalesce(there.written_ms, 0) <> marker_ms THEN
        RETURN json_build_array(now_ms, NULL, leaseproof_server(), there.record, there.written_ms);
    END IF;
    FOR step IN
        SELECT decode(s.key, 'hex') AS name, s.* FROM json_to_recordset(steps) AS s(
            place int, key text, reads boolean, was text, was_ms double precision, new text,
            begins boolean, not_after_ms double precision, epoch bigint, token bigint,
            lease_ms double precision, value text
        ) ORDER BY s.key COLLATE "C"
    LOOP
        landed := step.new IS NOT NULL AND coalesce(now_ms < step.not_after_ms, true);
        IF landed AND step.was = '' THEN
            INSERT INTO leaseproof_leases VALUES (
                space, step.name, step.new, now_ms, NULL, step.epoch, step.token, step.lease_ms
            ) ON CONFLICT DO NOTHING;
            landed := FOUND;
        ELSIF landed THEN
            -- Waiting for an open guard would hold up the whole batch.
            UPDATE leaseproof_leases l SET
                record = step.new,
                written_ms = CASE WHEN step.begins THEN now_ms ELSE l.written_ms END,
                value = coalesce(decode(step.value, 'hex'), l.value),
                epoch = step.epoch, token = step.token, lease_ms = step.lease_ms
            WHERE l.namespace = space AND l.name = step.name
                AND l.record = step.was AND l.written_ms = step.was_ms
                AND (l.token = step.token OR EXISTS (
                    SELECT FROM leaseproof_leases k
                    WHERE k.namespace = space AND k.name = step.name AND k.token <> step.token
                        AND k.record = step.was AND k.written_ms = step.was_ms
                    FOR UPDATE SKIP LOCKED
                ));
            landed := FOUND;
        END IF;
        IF NOT landed THEN
            SELECT * INTO there FROM leaseproof_leases WHERE namespace = space AND name = step.name;
            missed := missed || json_build_array(
                step.place, there.record, there.written_ms,
                CASE WHEN step.reads THEN encode(there.value, 'hex') END
            );
        END IF;
    END LOOP;
    RETURN json_build_array(now_ms, to_json(missed));
END
$$;

CREATE FUNCTION public.leaseproof_guard(lease text, fencing_token bigint, space text DEFAULT 'default'::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    length_ms double precision;
    timeout record;
BEGIN
    SELECT l.lease_ms INTO length_ms FROM leaseproof_leases l, leaseproof_leases m
    WHERE l.namespace = space AND l.name = convert_to(lease, 'UTF8') AND l.token = fencing_token
        AND l.lease_ms > 0
        AND extract(epoch FROM clock_timestamp()) * 1000 < l.written_ms + l.lease_ms
        AND m.namespace = space AND m.name = ''
        AND CASE WHEN m.name = '' THEN (m.record::json ->> 'epoch')::bigint = l.epoch
            AND m.record::json ->> 'server' = leaseproof_server() END
    FOR KEY SHARE OF l;
    IF NOT FOUND THEN
        RAISE 'token % does not hold the lease %', fencing_token, quote_literal(lease)
            USING ERRCODE = 'LP001';
    END IF;
    -- A holder that stalls must not block takeover for ever.
    FOR timeout IN SELECT name, current_setting(name, true) AS now FROM unnest(ARRAY[
        'statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout'
    ]) AS name LOOP
        IF timeout.now = '0' OR extract(epoch FROM timeout.now::interval) * 1000 > length_ms THEN
            PERFORM set_config(timeout.name, least(length_ms, 2147483647)::int::text, true);
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION public.leaseproof_server() RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT extract(epoch FROM pg_postmaster_start_time()) || ':'
        || pg_relation_filepath('leaseproof_leases')
$$;

CREATE TABLE public.leaseproof_leases (
    namespace text NOT NULL,
    name bytea NOT NULL,
    record text NOT NULL,
    written_ms double precision NOT NULL,
    value bytea,
    epoch bigint NOT NULL,
    token bigint NOT NULL,
    lease_ms double precision NOT NULL
)
WITH (fillfactor='50');

INSERT INTO public.leaseproof_leases VALUES ('default', '\x', '{"epoch":4073752259154692,"server":"1799176849.268968:base/5/16384","max_lease_ms":120000,"has_a_past":false,"began_ms":0.0,"aged_ms":9007199254740991,"first_token":1799176850104895,"format":1}', 1799176850109.681, NULL, 0, 0, 0);
INSERT INTO public.leaseproof_leases VALUES ('default', '\x68656c64', '[4073752259154692,1799176850104895,"a",30000,1799176850117.415,0,null,false,null]', 1799176850119.385, '\x636865636b706f696e7420e29c93', 4073752259154692, 1799176850104895, 30000);
INSERT INTO public.leaseproof_leases VALUES ('default', '\x72656c6561736564', '[4073752259154692,1799176850104895,null,0,null,0,null,false,"a stamp"]', 1799176850127.152, '\x706167652033', 4073752259154692, 1799176850104895, 0);
INSERT INTO public.leaseproof_leases VALUES ('default', '\x7475726e3a67756172646564', '[4073752259154692,1799176850104895,"c",30000,null,1800000,null,false,null]', 1799176850131.26, NULL, 4073752259154692, 1799176850104895, 30000);
INSERT INTO public.leaseproof_leases VALUES ('default', '\x7475726e3a706c61696e', '[4073752259154692,1799176850104895,"d",1800000,null,1800000,null,true,null]', 1799176850136.311, NULL, 4073752259154692, 1799176850104895, 1800000);
INSERT INTO public.leaseproof_leases VALUES ('default', '\x6c6f6f703a7265736572766564', '[4073752259154692,1799176850104895,null,0,null,60000,"host:1",false,null]', 1799176850140.326, NULL, 4073752259154692, 1799176850104895, 0);
INSERT INTO public.leaseproof_leases VALUES ('default', '\x7265766f6b6564', '[4073752259154692,1799176850104896,"(revoked)",30000,null,0,null,false,null]', 1799176850142.017, NULL, 4073752259154692, 1799176850104896, 30000);

ALTER TABLE ONLY public.leaseproof_leases
    ADD CONSTRAINT leaseproof_leases_namespace_name_token_key UNIQUE (namespace, name, token);

ALTER TABLE ONLY public.leaseproof_leases
    ADD CONSTRAINT leaseproof_leases_pkey PRIMARY KEY (namespace, name);
