SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA agentcode_usage;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE agentcode_usage.agents (
    "position" bigint NOT NULL,
    name text NOT NULL,
    token_hash text NOT NULL,
    body text NOT NULL
);
ALTER TABLE agentcode_usage.agents ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME agentcode_usage.agents_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE agentcode_usage.bookmarks (
    id bigint NOT NULL,
    body bytea
);
CREATE TABLE agentcode_usage.charges (
    decision_id text NOT NULL,
    grant_id text NOT NULL,
    at_ms bigint NOT NULL
);
CREATE TABLE agentcode_usage.copies (
    id bigint NOT NULL,
    is_echo bigint
);
CREATE TABLE agentcode_usage.dropped (
    "position" bigint NOT NULL,
    id bigint,
    version bigint
);
ALTER TABLE agentcode_usage.dropped ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME agentcode_usage.dropped_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE agentcode_usage.events (
    "position" bigint NOT NULL,
    at_ms bigint NOT NULL,
    agent text NOT NULL,
    event text NOT NULL,
    kind text,
    body text NOT NULL
);
ALTER TABLE agentcode_usage.events ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME agentcode_usage.events_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE agentcode_usage.files (
    id bigint NOT NULL,
    harness text,
    path bytea,
    stamp text
);
CREATE TABLE agentcode_usage.gaps (
    id bigint NOT NULL,
    body text
);
CREATE TABLE agentcode_usage.grants (
    id text NOT NULL,
    agent_id text NOT NULL,
    used bigint NOT NULL,
    body text NOT NULL,
    CONSTRAINT grants_used_check CHECK ((used >= 0))
);
CREATE TABLE agentcode_usage.links (
    "position" bigint NOT NULL,
    body text NOT NULL
);
ALTER TABLE agentcode_usage.links ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME agentcode_usage.links_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE agentcode_usage.members (
    id bigint NOT NULL,
    name text,
    receipt bigint,
    gaps text,
    drops_seen bigint
);
CREATE TABLE agentcode_usage.membership (
    id bigint NOT NULL
);
CREATE TABLE agentcode_usage.outbox (
    "position" bigint NOT NULL,
    receipt bigint,
    body bytea
);
ALTER TABLE agentcode_usage.outbox ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME agentcode_usage.outbox_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE agentcode_usage.profiles (
    id bigint NOT NULL,
    body text
);
CREATE TABLE agentcode_usage.records (
    id bigint NOT NULL,
    strand bigint,
    at bigint,
    input bigint,
    output bigint,
    cache_read bigint,
    cache_write bigint,
    cache_write_1h bigint,
    web_searches bigint,
    recorded bigint
);
CREATE TABLE agentcode_usage.rollup (
    quarter bigint NOT NULL,
    session bigint NOT NULL,
    profile bigint NOT NULL,
    band bigint NOT NULL,
    records bigint,
    input bigint,
    output bigint,
    cache_read bigint,
    cache_write bigint,
    cache_write_1h bigint,
    web_searches bigint,
    recorded bigint
);
CREATE TABLE agentcode_usage.sessions (
    id bigint NOT NULL,
    body text
);
CREATE TABLE agentcode_usage.strands (
    id bigint NOT NULL,
    session bigint,
    profile bigint,
    began bigint,
    is_copy bigint,
    origin bigint,
    version bigint
);
CREATE TABLE agentcode_usage.switches (
    name text NOT NULL,
    is_on bigint NOT NULL
);
CREATE TABLE agentcode_usage.thresholds (
    tokens bigint NOT NULL
);
CREATE TABLE agentcode_usage.versions (
    name text NOT NULL,
    version integer NOT NULL
);
CREATE TABLE agentcode_usage.withdrawn (
    id bigint NOT NULL,
    origin bigint,
    version bigint,
    session bigint
);
INSERT INTO agentcode_usage.agents OVERRIDING SYSTEM VALUE VALUES
	(1, 'writer', '2ac22fa90fe2689c0c4f3abc7990ad229de4a47dae944ec2c50753df612883ad', '{"id":"52b0d91a94cb361f3220aed7","name":"writer","harness":"acme","parent_id":null,"created_at":"2027-01-02T16:33:59.298000Z","dropped":[]}'),
	(2, 'orphan', 'e1aeec20e00d00f3669ca827db0625697b0d92d4a48ad0ebb9999157a24aa62d', '{"id":"0fb234a65fe6afc4be6a3ce9","name":"orphan","harness":"acme","parent_id":"52b0d91a94cb361f3220aed7","created_at":"2027-01-02T16:33:59.445000Z","dropped":[]}'),
	(3, 'lead', 'fd887714f00d297a31efefb7279a81fb949fd2d8b60c91c2745202ace62a63de', '{"id":"33c1e3b937cbab9cf039d6e0","name":"lead","harness":"acme","parent_id":null,"created_at":"2027-01-02T16:33:59.470000Z","dropped":[]}'),
	(4, 'child', '0e28a4b034e776c56f440db4c70cfeb4cfe0977a02e5a3c096329fb46248c52c', '{"id":"b9878e483cb657d1be7b2c45","name":"child","harness":"acme","parent_id":"33c1e3b937cbab9cf039d6e0","created_at":"2027-01-02T16:33:59.724000Z","dropped":[{"domain":"spend","reason":"not_held_by_parent"}]}'),
	(5, 'writer', 'd82941d3a13a2600cfbcf7d15cd9d1170ca2225a07569a5abfeb112bea8b4783', '{"id":"195aeedf49b2f3e0edacd67d","name":"writer","harness":"acme","parent_id":null,"created_at":"2027-01-02T16:33:59.754000Z","dropped":[]}'),
	(6, 'visitor', 'fb6df2907074c8fdcf0bdb86917411b8e62245d374b4396ecb499af638fce14c', '{"id":"b2f5005753cfda93abee2684","name":"visitor","harness":"claude","parent_id":null,"created_at":"2027-01-02T16:33:59.779000Z","dropped":[]}');
INSERT INTO agentcode_usage.charges VALUES
	('d4b982e66c8aff18355ef631', '6224743bf9a1161e1d8d2db7', 1798907639841),
	('ad4c7a9ea9364fbc8d1a1362', '6224743bf9a1161e1d8d2db7', 1798907639885),
	('ad4c7a9ea9364fbc8d1a1362', 'ac4228260e11c8f733953b59', 1798907639885);
INSERT INTO agentcode_usage.copies VALUES
	(505894252072858526, 1),
	(6495953642279186730, 1);
INSERT INTO agentcode_usage.events OVERRIDING SYSTEM VALUE VALUES
	(1, 1798977600000, 'writer', 'added', NULL, '{"at":"2027-01-03T12:00:00Z","event":"added","agent":"writer","agent_id":"52b0d91a94cb361f3220aed7","grant_id":"d1fa3966035ad3d6190a3c91","granted":["usage"]}'),
	(2, 1798977600000, 'orphan', 'added', NULL, '{"at":"2027-01-03T12:00:00Z","event":"added","agent":"orphan","agent_id":"0fb234a65fe6afc4be6a3ce9","grant_id":"f0be3d467e563e35cb105b3e"}'),
	(3, 1798977600000, 'writer', 'revoked', NULL, '{"at":"2027-01-03T12:00:00Z","event":"revoked","agent":"writer","agent_id":"52b0d91a94cb361f3220aed7"}'),
	(4, 1798977600000, 'lead', 'added', NULL, '{"at":"2027-01-03T12:00:00Z","event":"added","agent":"lead","agent_id":"33c1e3b937cbab9cf039d6e0","grant_id":"6224743bf9a1161e1d8d2db7","granted":["usage"]}'),
	(5, 1798977600000, 'lead', 'linked', NULL, '{"at":"2027-01-03T12:00:00Z","event":"linked","agent":"lead","agent_id":"33c1e3b937cbab9cf039d6e0","target":"plan"}'),
	(6, 1798977600000, 'child', 'added', NULL, '{"at":"2027-01-03T12:00:00Z","event":"added","agent":"child","agent_id":"b9878e483cb657d1be7b2c45","grant_id":"ac4228260e11c8f733953b59","by":"lead","granted":["usage"],"dropped":[{"domain":"spend","reason":"not_held_by_parent"}]}'),
	(7, 1798977600000, 'child', 'linked', NULL, '{"at":"2027-01-03T12:00:00Z","event":"linked","agent":"child","agent_id":"b9878e483cb657d1be7b2c45","target":"build","by":"lead"}'),
	(8, 1798977600000, 'writer', 'added', NULL, '{"at":"2027-01-03T12:00:00Z","event":"added","agent":"writer","agent_id":"195aeedf49b2f3e0edacd67d","grant_id":"1b804662cd1c6b39115575bd","granted":["usage"]}'),
	(9, 1798977600000, 'writer', 'linked', NULL, '{"at":"2027-01-03T12:00:00Z","event":"linked","agent":"writer","agent_id":"195aeedf49b2f3e0edacd67d","target":"/home/user/docs"}'),
	(10, 1798977600000, 'visitor', 'added', NULL, '{"at":"2027-01-03T12:00:00Z","event":"added","agent":"visitor","agent_id":"b2f5005753cfda93abee2684","grant_id":"c28c65545fbc77b6a8684d93","granted":["usage","spend"]}'),
	(11, 1798977600000, 'lead', 'allowed', 'turn', '{"at":"2027-01-03T12:00:00Z","event":"allowed","agent":"lead","agent_id":"33c1e3b937cbab9cf039d6e0","decision_id":"d4b982e66c8aff18355ef631","kind":"turn","grant_id":"6224743bf9a1161e1d8d2db7","consumed":true}'),
	(12, 1798977600000, 'lead', 'succeeded', 'turn', '{"at":"2027-01-03T12:00:00Z","event":"succeeded","agent":"lead","agent_id":"33c1e3b937cbab9cf039d6e0","decision_id":"d4b982e66c8aff18355ef631","kind":"turn","grant_id":"6224743bf9a1161e1d8d2db7","consumed":true}'),
	(13, 1798977600000, 'child', 'allowed', 'turn', '{"at":"2027-01-03T12:00:00Z","event":"allowed","agent":"child","agent_id":"b9878e483cb657d1be7b2c45","decision_id":"ad4c7a9ea9364fbc8d1a1362","kind":"turn","grant_id":"ac4228260e11c8f733953b59","consumed":true}'),
	(14, 1798977600000, 'child', 'succeeded', 'turn', '{"at":"2027-01-03T12:00:00Z","event":"succeeded","agent":"child","agent_id":"b9878e483cb657d1be7b2c45","decision_id":"ad4c7a9ea9364fbc8d1a1362","kind":"turn","grant_id":"ac4228260e11c8f733953b59","consumed":true}'),
	(15, 1798977600000, 'writer', 'refused', 'turn', '{"at":"2027-01-03T12:00:00Z","event":"refused","agent":"writer","agent_id":"195aeedf49b2f3e0edacd67d","decision_id":"25d2d20537d7ec1e7fbd29ac","kind":"turn","grant_id":"1b804662cd1c6b39115575bd","reason":"budget_spent"}');
INSERT INTO agentcode_usage.grants VALUES
	('f0be3d467e563e35cb105b3e', '0fb234a65fe6afc4be6a3ce9', 0, '{"id":"f0be3d467e563e35cb105b3e","agent_id":"0fb234a65fe6afc4be6a3ce9","parent_id":"d1fa3966035ad3d6190a3c91","domains":[],"max_uses":null,"expires_at":null,"budget_usd":null,"depth":null,"revoked_at":null}'),
	('d1fa3966035ad3d6190a3c91', '52b0d91a94cb361f3220aed7', 0, '{"id":"d1fa3966035ad3d6190a3c91","agent_id":"52b0d91a94cb361f3220aed7","parent_id":null,"domains":["usage"],"max_uses":null,"expires_at":null,"budget_usd":null,"depth":null,"revoked_at":"2027-01-02T16:33:59.458000Z"}'),
	('1b804662cd1c6b39115575bd', '195aeedf49b2f3e0edacd67d', 0, '{"id":"1b804662cd1c6b39115575bd","agent_id":"195aeedf49b2f3e0edacd67d","parent_id":null,"domains":["usage"],"max_uses":null,"expires_at":null,"budget_usd":"1","depth":null,"revoked_at":null}'),
	('c28c65545fbc77b6a8684d93', 'b2f5005753cfda93abee2684', 0, '{"id":"c28c65545fbc77b6a8684d93","agent_id":"b2f5005753cfda93abee2684","parent_id":null,"domains":["usage","spend"],"max_uses":null,"expires_at":"2126-12-09T16:33:59.779000Z","budget_usd":null,"depth":null,"revoked_at":null}'),
	('6224743bf9a1161e1d8d2db7', '33c1e3b937cbab9cf039d6e0', 2, '{"id":"6224743bf9a1161e1d8d2db7","agent_id":"33c1e3b937cbab9cf039d6e0","parent_id":null,"domains":["usage"],"max_uses":5,"expires_at":null,"budget_usd":"2.50","depth":1,"revoked_at":null}'),
	('ac4228260e11c8f733953b59', 'b9878e483cb657d1be7b2c45', 1, '{"id":"ac4228260e11c8f733953b59","agent_id":"b9878e483cb657d1be7b2c45","parent_id":"6224743bf9a1161e1d8d2db7","domains":["usage"],"max_uses":2,"expires_at":null,"budget_usd":null,"depth":null,"revoked_at":null}');
INSERT INTO agentcode_usage.links OVERRIDING SYSTEM VALUE VALUES
	(1, '{"agent_id":"33c1e3b937cbab9cf039d6e0","harness":"acme","session":"plan","directory":null,"made_at":"2027-01-02T16:33:59.476000Z","made_by":null}'),
	(2, '{"agent_id":"b9878e483cb657d1be7b2c45","harness":"acme","session":"build","directory":null,"made_at":"2027-01-02T16:33:59.743000Z","made_by":"33c1e3b937cbab9cf039d6e0"}'),
	(3, '{"agent_id":"195aeedf49b2f3e0edacd67d","harness":"acme","session":null,"directory":"/home/user/docs","made_at":"2027-01-02T16:33:59.754000Z","made_by":null}');
INSERT INTO agentcode_usage.members VALUES
	(-4218793374617321684, 'builder', -463014600163719533, '{"stored":[{"harness":"claude","reasons":["line 2 is not valid JSON"],"path":"/home/user/.claude/projects/-home-cleo-shop/damaged.jsonl","sessions":[141266994115731197],"until":1798974000000}],"passing":[]}', 0),
	(4523245617796982060, 'laptop', -8122688448968293439, '{"stored":[],"passing":[]}', 0);
INSERT INTO agentcode_usage.profiles VALUES
	(-994904988914517380, '{"harness":"codex","model":"gpt-6.2-sol","provider":"mock","mode":"priority","machine":"builder"}'),
	(4069528376063171560, '{"harness":"claude","model":"claude-sonnet-4-5","machine":"builder"}'),
	(2451211904830301742, '{"harness":"codex","model":"gpt-6.2-sol","provider":"mock","mode":"flex","machine":"builder"}'),
	(8054968858681804840, '{"harness":"codex","model":"gpt-6.2-sol","provider":"mock","machine":"builder"}'),
	(307334989653284315, '{"harness":"claude","model":"claude-opus-5-6","machine":"builder"}'),
	(4737301134703467940, '{"harness":"goose","model":"claude-sonnet-4-5","provider":"anthropic","has_cost":true,"machine":"laptop"}'),
	(-5956870513199561813, '{"harness":"pi","model":"claude-sonnet-4-6","provider":"anthropic","has_cost":true,"machine":"laptop"}'),
	(-4109388948839314656, '{"harness":"opencode","model":"claude-sonnet-4-5","provider":"anthropic","has_cost":true,"machine":"laptop"}'),
	(-4998212766213275450, '{"harness":"acme","model":"claude-sonnet-4-5","provider":"bedrock","mode":"batch","region":"us","has_cost":true,"machine":"laptop"}'),
	(-8001244319961084207, '{"harness":"acme","model":"claude-sonnet-4-5","is_sum":true,"has_cost":true,"machine":"laptop"}'),
	(7275510994617385168, '{"harness":"acme","model":"claude-sonnet-4-5","has_cost":true,"machine":"laptop"}'),
	(-4745582061286107182, '{"harness":"goose","model":"claude-sonnet-4-5","has_cost":true,"machine":"laptop"}'),
	(9125481795621784183, '{"harness":"acme","model":"in-house","unknown":["output"],"machine":"laptop"}'),
	(-8383681956623331517, '{"harness":"codex","model":"gpt-6.2-sol","provider":"mock","machine":"laptop"}'),
	(4190491749899502451, '{"harness":"acme","model":"claude-sonnet-4-5","is_lower_bound":true,"has_cost":true,"machine":"laptop"}'),
	(6280798351750272367, '{"harness":"claude","model":"claude-opus-5-6","machine":"laptop"}'),
	(4980490982380730089, '{"harness":"gemini","model":"gemini-2.5-pro","provider":"google","machine":"laptop"}');
INSERT INTO agentcode_usage.records VALUES
	(-7943927855079371392, 1542747644354789686, 1797336000000, 700, 70, 0, 0, 0, 0, 0),
	(-7370177777034323965, 4974373805954238916, 1798874613706, 1596, 181, 12928, 2348, 0, 0, 0),
	(-3232624898202032646, 885090431437364699, 1798874609627, 2415, 556, 14848, 1359, 0, 0, 0),
	(-3132323689109427964, 885090431437364699, 1798874611666, 1191, 947, 18944, 2440, 0, 0, 0),
	(992545193584721324, 885090431437364699, 1798874607563, 4516, 721, 16128, 2620, 0, 0, 0),
	(2043113163962513754, -4890598262872676253, 1798874605532, 1415, 712, 0, 1694, 0, 0, 0),
	(6987760664821029574, -4890598262872676253, 1798874615742, 906, 1084, 6784, 2774, 0, 0, 0),
	(-8899769554241561859, -6608606898092662156, 1798874320306, 111, 622, 25332, 2418, 0, 0, 0),
	(-7008264799293468368, 2259856456790896092, 1798874320183, 192, 407, 33722, 5803, 0, 0, 0),
	(-6146508250602977388, 4546675778661193715, 1798874562814, 5433, 836, 0, 625, 0, 0, 0),
	(-5327858185576893040, -3339698420758031240, 1797089760404, 2315, 595, 19784, 5361, 0, 0, 41908950),
	(-5065386227694428945, -8236902237546720665, 1793700002757, 2351, 208, 6994, 1194, 0, 0, 16748700),
	(-4976911977832599384, 4436792329929789964, 1798874320445, 274, 481, 13786, 6073, 0, 0, 0),
	(-4966167906362791066, 4546675778661193715, 1798874564859, 2138, 1019, 24832, 2054, 0, 0, 0),
	(-4539209153086515059, -3352509527779809595, 1793700001603, 2847, 247, 7918, 0, 0, 0, 0),
	(-4043669851799377224, 6113131182888314123, 1798874573004, 2372, 1292, 21120, 1104, 0, 0, 0),
	(-2757335087843162871, -6083435032153571214, 1797089760372, 4797, 464, 29856, 8502, 0, 0, 62190300),
	(-1027218892686718408, -3352509527779809595, 1793700001624, 2945, 263, 8133, 0, 0, 0, 0),
	(-983202029737354866, -5940240314003720794, 1793790002054, 3108, 265, 8298, 0, 0, 0, 0),
	(505894252072858526, 1076007585577606444, 1793700002000, 2847, 247, 7918, 1432, 0, 0, 19991400),
	(945731878278847486, 8607578459035268583, 1797089760439, 2258, 802, 27633, 8786, 0, 0, 60041400),
	(2459642072315057059, 8783166320194962532, 1798874579090, 547, 1076, 6912, 268, 0, 0, 0),
	(2814802162687957859, 2259856456790896092, 1798874319563, 291, 536, 10546, 1247, 0, 0, 0),
	(3197393293576099174, -4122805816390133986, 1798970400000, 6000, 600, 0, 0, 0, 0, 250000000),
	(3458178263115365850, 3803631359064818665, 1798970400000, 5000, 0, 0, 0, 0, 0, 0),
	(3499241243952922302, 628415343640552484, 1793700002000, 2945, 263, 8133, 1490, 0, 0, 20807400),
	(3826193520051235127, -1733210433721149675, 1798970400000, 4000, 400, 0, 0, 0, 0, 1500000000),
	(4140798323691078307, 1788997747843788040, 1798970400000, 3000, 300, 0, 0, 0, 0, 1000000000),
	(4563085304642497990, 4546675778661193715, 1798874566891, 4996, 814, 11776, 376, 0, 0, 0),
	(4881063948486818562, 4546675778661193715, 1798874575040, 1334, 723, 12160, 777, 0, 0, 0),
	(4979220320172266416, -8236902237546720665, 1793700002262, 2154, 193, 6784, 1132, 0, 0, 15637200),
	(5731390284328050736, 6113131182888314123, 1798874570955, 5075, 966, 23680, 1761, 0, 0, 0),
	(6104040584951469370, -4224740299943015545, 1798970400000, 9000, 900, 0, 0, 0, 0, 125000000),
	(6493610395088091192, -6360503011180398070, 1793790002337, 2378, 216, 7233, 1266, 0, 0, 17291400),
	(6495953642279186730, 1076007585577606444, 1793700002000, 2945, 263, 8133, 1490, 0, 0, 20807400),
	(6566230349086041038, 4215235563410838868, 1797089760824, 2980, 841, 32180, 8711, 0, 0, 63875250),
	(6980679770282945277, 1143332888611880730, 1798970400000, 2000, 200, 0, 0, 0, 0, 500000000),
	(7281453281895989989, -2351059126082035077, 1798970400000, 1000, 100, 0, 0, 0, 0, 250000000),
	(8449667964902126332, -6083435032153571214, 1797089760331, 3565, 292, 0, 5296, 0, 0, 34935000),
	(8633289924723332615, 628415343640552484, 1793700002000, 2847, 247, 7918, 1432, 0, 0, 19991400),
	(8697320858462507898, -6083435032153571214, 1797089760360, 2276, 300, 47373, 9202, 0, 0, 60047400),
	(9037897250141786103, -2383015774257816348, 1793790002000, 3284, 283, 8499, 1566, 0, 0, 22519200);
INSERT INTO agentcode_usage.rollup VALUES
	(1997040, 141266994115731197, 4069528376063171560, 0, 1, 700, 70, 0, 0, 0, 0, 0),
	(1998749, 7451760148047956758, 2451211904830301742, 0, 1, 1596, 181, 12928, 2348, 0, 0, 0),
	(1998749, 7451760148047956758, -994904988914517380, 0, 3, 8122, 2224, 49920, 6419, 0, 0, 0),
	(1998749, 7451760148047956758, 8054968858681804840, 0, 2, 2321, 1796, 6784, 4468, 0, 0, 0),
	(1998749, 3567651808446967446, 6280798351750272367, 0, 1, 111, 622, 25332, 2418, 0, 0, 0),
	(1998749, 2292163868877551575, 6280798351750272367, 0, 2, 483, 943, 44268, 7050, 0, 0, 0),
	(1998749, -5900697678698312336, -8383681956623331517, 0, 4, 13901, 3392, 48768, 3832, 0, 0, 0),
	(1996766, 555017202154637936, -5956870513199561813, 0, 1, 2315, 595, 19784, 5361, 0, 0, 41908950),
	(1993000, 3763752526700967265, -4109388948839314656, 0, 2, 4505, 401, 13778, 2326, 0, 0, 32385900),
	(1998749, -8379520953494436039, 6280798351750272367, 0, 1, 274, 481, 13786, 6073, 0, 0, 0),
	(1993000, -4370044939696756660, 4980490982380730089, 0, 2, 5792, 510, 16051, 0, 0, 0, 0),
	(1998749, 529875100644534261, -8383681956623331517, 0, 2, 7447, 2258, 44800, 2865, 0, 0, 0),
	(1996766, 5351976639166728579, -5956870513199561813, 0, 3, 10638, 1056, 77229, 23000, 0, 0, 157172700),
	(1993100, -6892249711353164335, 4980490982380730089, 0, 1, 3108, 265, 8298, 0, 0, 0, 0),
	(1996766, -5674557711848648954, -5956870513199561813, 0, 1, 2258, 802, 27633, 8786, 0, 0, 60041400),
	(1998749, -5482346149958735022, -8383681956623331517, 0, 1, 547, 1076, 6912, 268, 0, 0, 0),
	(1998856, -2501954196412499655, 4190491749899502451, 0, 1, 6000, 600, 0, 0, 0, 0, 250000000),
	(1998856, -2501954196412499655, 9125481795621784183, 0, 1, 5000, 0, 0, 0, 0, 0, 0),
	(1993000, -5508425272879261485, -4745582061286107182, 0, 2, 5792, 510, 16051, 2922, 0, 0, 40798800),
	(1998856, -1130959593645299949, 7275510994617385168, 0, 1, 4000, 400, 0, 0, 0, 0, 1500000000),
	(1998856, -9196794926620625455, 7275510994617385168, 0, 1, 3000, 300, 0, 0, 0, 0, 1000000000),
	(1998856, -9196794926620625455, -8001244319961084207, 0, 1, 9000, 900, 0, 0, 0, 0, 125000000),
	(1993100, 1209455586471218380, -4109388948839314656, 0, 1, 2378, 216, 7233, 1266, 0, 0, 17291400),
	(1996766, 5377860329487146039, -5956870513199561813, 0, 1, 2980, 841, 32180, 8711, 0, 0, 63875250),
	(1998856, -4300131779406304014, 7275510994617385168, 0, 1, 2000, 200, 0, 0, 0, 0, 500000000),
	(1998856, -4743204972842548213, -4998212766213275450, 0, 1, 1000, 100, 0, 0, 0, 0, 250000000),
	(1993100, 2334713839818372633, -4745582061286107182, 0, 1, 3284, 283, 8499, 1566, 0, 0, 22519200);
INSERT INTO agentcode_usage.sessions VALUES
	(-8379520953494436039, '{"harness":"claude","id":"2acb113b-6e3c-407e-8b3e-71efb13f277f","first":1798874320416,"last":1798874320445,"endings":{"1798874320416":1798874320445},"facts":{"title":[1,-1798874320416,"Review the cart"],"directory":[0,-1798874320416,"/home/cleo/shop"],"project":[0,-1798874320416,"/home/cleo/shop"]}}'),
	(141266994115731197, '{"harness":"claude","id":"damaged","first":1797336000000,"last":1797336000000,"endings":{"1797336000000":1797336000000}}'),
	(2292163868877551575, '{"harness":"claude","id":"85dc9813-08dd-4e58-b2ee-3f4621f75771","first":1798874319226,"last":1798874320183,"endings":{"1798874319226":1798874320183},"facts":{"title":[1,-1798874319226,"Review the cart"],"directory":[0,-1798874319226,"/home/cleo/shop"],"project":[0,-1798874319226,"/home/cleo/shop"]}}'),
	(3567651808446967446, '{"harness":"claude","id":"1c191cae-b535-4bae-8f5d-e3e5364bb263","first":1798874320280,"last":1798874320306,"endings":{"1798874320280":1798874320306},"facts":{"title":[1,-1798874320280,"Review the cart"],"directory":[0,-1798874320280,"/home/cleo/shop"],"project":[0,-1798874320280,"/home/cleo/shop"]}}'),
	(7451760148047956758, '{"harness":"codex","id":"01a2d548-1fd8-7110-896f-9b4843a5974c","first":1798874603489,"last":1798874615742,"endings":{"1798874603489":1798874615745},"facts":{"title":[1,-1798874603489,"Explain the cart."],"directory":[0,-1798874603489,"/home/cody/shop"],"project":[0,-1798874603489,"/home/cody/shop"]}}'),
	(-9196794926620625455, '{"harness":"acme","id":"build","first":1798970400000,"last":1798970400000,"facts":{"title":[0,-1798970400000,"Work on build"],"thread":[0,-1798970400000,"7"]}}'),
	(-6892249711353164335, '{"harness":"gemini","id":"227b7823-19d2-46da-8f5e-b289e3b35dba","first":1793790001860,"last":1793790002054,"endings":{"1793790001860":1793790002054},"facts":{"title":[0,-1793790001860,"Task: LOOP1 CACHE"],"directory":[0,-1793790001860,"/home/gem/shop"],"project":[0,-1793790001860,"/home/gem/shop"]}}'),
	(-5900697678698312336, '{"harness":"codex","id":"01a2d547-78e8-7b41-a69d-f7258093eafb","first":1798874560755,"last":1798874575040,"endings":{"1798874560755":1798874575043},"facts":{"title":[1,-1798874560755,"Explain the cart."],"directory":[0,-1798874560755,"/home/cody/shop"],"project":[0,-1798874560755,"/home/cody/shop"]}}'),
	(-5674557711848648954, '{"harness":"pi","id":"01a26ae5-9499-71c0-aaa0-50f8b2ff21aa","first":1797089760409,"last":1797089760439,"endings":{"1797089760409":1797089760443},"facts":{"title":[0,-1797089760409,"Design the search index"],"directory":[0,-1797089760409,"/home/pat/shop"],"project":[0,-1797089760409,"/home/pat/shop"]}}'),
	(-5508425272879261485, '{"harness":"goose","id":"20261103_1@1793700001","first":1793700001000,"last":1793700002000,"endings":{"1793700001000":1793700002000},"facts":{"title":[2,-1793700001000,"base"],"directory":[0,-1793700001000,"/home/gus/shop"],"project":[0,-1793700001000,"/home/gus/shop"]}}'),
	(-5482346149958735022, '{"harness":"codex","id":"01a2d547-b89b-7f73-b093-fad7dceb1b8c","first":1798874577055,"last":1798874579090,"endings":{"1798874577055":1798874579093},"facts":{"title":[1,-1798874577055,"Try two coupons."],"directory":[0,-1798874577055,"/home/cody/shop"],"project":[0,-1798874577055,"/home/cody/shop"]}}'),
	(-4743204972842548213, '{"harness":"acme","id":"plan","first":1798970400000,"last":1798970400000,"facts":{"title":[0,-1798970400000,"Work on plan"],"channel":[0,-1798970400000,"team"]}}'),
	(-4370044939696756660, '{"harness":"gemini","id":"4e4225a2-ff3f-4d96-97cb-9e7b16097227","first":1793700001498,"last":1793700001624,"endings":{"1793700001498":1793700001624},"facts":{"title":[0,-1793700001498,"Task: LOOP1 CACHE"],"directory":[0,-1793700001498,"/home/gem/shop"],"project":[0,-1793700001498,"/home/gem/shop"]}}'),
	(-4300131779406304014, '{"harness":"acme","id":"search","first":1798970400000,"last":1798970400000,"facts":{"title":[0,-1798970400000,"Work on search"],"parent":[0,-1798970400000,"plan"]}}'),
	(-3435056494210097139, '{"harness":"goose","id":"20261104_2@1793790004","first":1793790004000,"last":1793700002000,"endings":{"1793790004000":1793790004000},"facts":{"title":[2,-1793790004000,"base"],"directory":[0,-1793790004000,"/home/gus/shop"],"project":[0,-1793790004000,"/home/gus/shop"]}}'),
	(-2501954196412499655, '{"harness":"acme","id":"chat","first":1798970400000,"last":1798970400000,"facts":{"title":[0,-1798970400000,"Work on chat"]}}'),
	(-1130959593645299949, '{"harness":"acme","id":"docs","first":1798970400000,"last":1798970400000,"facts":{"title":[0,-1798970400000,"Work on docs"],"directory":[0,-1798970400000,"/home/user/docs"],"project":[0,-1798970400000,"/home/user/docs"]}}'),
	(529875100644534261, '{"harness":"codex","id":"01a2d547-98cd-78d3-96fb-3701905b1681","first":1798874568914,"last":1798874573004,"endings":{"1798874568914":1798874573008},"facts":{"title":[1,-1798874568914,"Try a coupon instead."],"directory":[0,-1798874568914,"/home/cody/shop"],"project":[0,-1798874568914,"/home/cody/shop"]}}'),
	(555017202154637936, '{"harness":"pi","id":"01a26ae5-947d-71c0-aaa0-50f7c99440f4","first":1797089760381,"last":1797089760404,"endings":{"1797089760381":1797089760408},"facts":{"title":[0,-1797089760381,"Design the search index"],"directory":[0,-1797089760381,"/home/pat/shop"],"project":[0,-1797089760381,"/home/pat/shop"]}}'),
	(1209455586471218380, '{"harness":"opencode","id":"ses_e59c8bdd7ffenFRbDTIhxsZovP","first":1793790001705,"last":1793790002337,"endings":{"1793790001705":1793790002677},"facts":{"title":[1,-1793790001705,"Shop notes (fork #1)"],"directory":[0,-1793790001705,"/home/opal/shop"],"project":[0,-1793790001705,"/home/opal/shop"]}}'),
	(2334713839818372633, '{"harness":"goose","id":"20261104_1@1793790002","first":1793790002000,"last":1793790002000,"endings":{"1793790002000":1793790002000},"facts":{"title":[2,-1793790002000,"Shop notes"],"directory":[0,-1793790002000,"/home/gus/shop"],"project":[0,-1793790002000,"/home/gus/shop"]}}'),
	(3558252556927120088, '{"harness":"codex","id":"01a2d547-c86f-7fa1-82e0-a34ef864e89d","first":1798874581107,"endings":{"1798874581107":1798874581107},"facts":{"directory":[0,-1798874581107,"/home/cody/shop"],"project":[0,-1798874581107,"/home/cody/shop"]}}'),
	(3763752526700967265, '{"harness":"opencode","id":"ses_e5f26090dffe5507aX049NHX3e","first":1793700001522,"last":1793700002757,"endings":{"1793700001522":1793700002791},"facts":{"title":[1,-1793700001522,"Shop notes"],"directory":[0,-1793700001522,"/home/opal/shop"],"project":[0,-1793700001522,"/home/opal/shop"]}}'),
	(5351976639166728579, '{"harness":"pi","id":"01a26ae5-93fd-71c0-aaa0-50f4de2763ba","first":1797089760254,"last":1797089760372,"endings":{"1797089760254":1797089760379},"facts":{"title":[0,-1797089760254,"Design the search index"],"directory":[0,-1797089760254,"/home/pat/shop"],"project":[0,-1797089760254,"/home/pat/shop"]}}'),
	(5377860329487146039, '{"harness":"pi","id":"01a26ae5-95df-740b-b605-4aaa8b807156","first":1797089760736,"last":1797089760824,"endings":{"1797089760736":1797089760849},"facts":{"title":[0,-1797089760736,"Design the search index"],"directory":[0,-1797089760736,"/home/pat/blog"],"project":[0,-1797089760736,"/home/pat/blog"]}}');
INSERT INTO agentcode_usage.strands VALUES
	(885090431437364699, 7451760148047956758, -994904988914517380, 1798874603489, 0, -8253253009656619231, 1),
	(1542747644354789686, 141266994115731197, 4069528376063171560, 1797336000000, 0, 3039656489358054751, 1),
	(3998222730147923200, 2292163868877551575, 307334989653284315, 1798874319226, 0, 4731950082044533231, 1),
	(4974373805954238916, 7451760148047956758, 2451211904830301742, 1798874603489, 0, -8253253009656619231, 1),
	(-7781908319405595846, 3567651808446967446, 307334989653284315, 1798874320280, 0, -5220415979199092797, 1),
	(-2752503550762556344, -8379520953494436039, 307334989653284315, 1798874320416, 0, -7522783891419386104, 1),
	(-4890598262872676253, 7451760148047956758, 8054968858681804840, 1798874603489, 0, -8253253009656619231, 1),
	(4215235563410838868, 5377860329487146039, -5956870513199561813, 1797089760736, 0, -3255377180606144571, 1),
	(8783166320194962532, -5482346149958735022, -8383681956623331517, 1798874577055, 0, 3591582925377944939, 1),
	(4436792329929789964, -8379520953494436039, 6280798351750272367, 1798874320416, 0, 8472860513188047388, 1),
	(3803631359064818665, -2501954196412499655, 9125481795621784183, 1798970400000, 0, -1882144458336001542, 1),
	(-8236902237546720665, 3763752526700967265, -4109388948839314656, 1793700001522, 0, -6373648934505686143, 1),
	(-3339698420758031240, 555017202154637936, -5956870513199561813, 1797089760381, 0, -4258363837111121804, 1),
	(-2351059126082035077, -4743204972842548213, -4998212766213275450, 1798970400000, 0, -1882144458336001542, 1),
	(-6360503011180398070, 1209455586471218380, -4109388948839314656, 1793790001705, 0, -6373648934505686143, 1),
	(4546675778661193715, -5900697678698312336, -8383681956623331517, 1798874560755, 0, 3258336327739218922, 1),
	(-4122805816390133986, -2501954196412499655, 4190491749899502451, 1798970400000, 0, -1882144458336001542, 1),
	(-3352509527779809595, -4370044939696756660, 4980490982380730089, 1793700001498, 0, 845618531460864751, 1),
	(628415343640552484, -5508425272879261485, -4745582061286107182, 1793700001000, 0, 5569501335467677028, 1),
	(-2383015774257816348, 2334713839818372633, -4745582061286107182, 1793790002000, 0, 5569501335467677028, 1),
	(6113131182888314123, 529875100644534261, -8383681956623331517, 1798874568914, 0, 172418372901736475, 1),
	(1143332888611880730, -4300131779406304014, 7275510994617385168, 1798970400000, 0, -1882144458336001542, 1),
	(1076007585577606444, 2334713839818372633, 4737301134703467940, 1793790002000, 1, 5569501335467677028, 1),
	(1788997747843788040, -9196794926620625455, 7275510994617385168, 1798970400000, 0, -1882144458336001542, 1),
	(-5940240314003720794, -6892249711353164335, 4980490982380730089, 1793790001860, 0, -4985727434049604110, 1),
	(-4224740299943015545, -9196794926620625455, -8001244319961084207, 1798970400000, 0, -1882144458336001542, 1),
	(-6608606898092662156, 3567651808446967446, 6280798351750272367, 1798874320280, 0, -73281398920266106, 1),
	(2259856456790896092, 2292163868877551575, 6280798351750272367, 1798874319226, 0, -6196103946738735337, 1),
	(8607578459035268583, -5674557711848648954, -5956870513199561813, 1797089760409, 0, -5529022964490469764, 1),
	(-1733210433721149675, -1130959593645299949, 7275510994617385168, 1798970400000, 0, -1882144458336001542, 1),
	(-6083435032153571214, 5351976639166728579, -5956870513199561813, 1797089760254, 0, 5111416133329124830, 1);
INSERT INTO agentcode_usage.switches VALUES
	('plugins.zai', 0),
	('quota.grok', 0),
	('domains.usage.codex', 1),
	('agents.reviewer.spend', 1);
INSERT INTO agentcode_usage.thresholds VALUES
	(100000),
	(199999),
	(200000),
	(272000);
INSERT INTO agentcode_usage.versions VALUES
	('settings', 1),
	('ledger', 1),
	('access', 1),
	('audit', 1);
SELECT pg_catalog.setval('agentcode_usage.agents_position_seq', 6, true);
SELECT pg_catalog.setval('agentcode_usage.dropped_position_seq', 1, false);
SELECT pg_catalog.setval('agentcode_usage.events_position_seq', 15, true);
SELECT pg_catalog.setval('agentcode_usage.links_position_seq', 3, true);
SELECT pg_catalog.setval('agentcode_usage.outbox_position_seq', 1, false);
ALTER TABLE ONLY agentcode_usage.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY agentcode_usage.agents
    ADD CONSTRAINT agents_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY agentcode_usage.bookmarks
    ADD CONSTRAINT bookmarks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.charges
    ADD CONSTRAINT charges_pkey PRIMARY KEY (decision_id, grant_id);
ALTER TABLE ONLY agentcode_usage.copies
    ADD CONSTRAINT copies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.dropped
    ADD CONSTRAINT dropped_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY agentcode_usage.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY agentcode_usage.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.gaps
    ADD CONSTRAINT gaps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.grants
    ADD CONSTRAINT grants_agent_id_key UNIQUE (agent_id);
ALTER TABLE ONLY agentcode_usage.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.links
    ADD CONSTRAINT links_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY agentcode_usage.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.membership
    ADD CONSTRAINT membership_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY agentcode_usage.profiles
    ADD CONSTRAINT profiles_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.rollup
    ADD CONSTRAINT rollup_pkey PRIMARY KEY (quarter, session, profile, band);
ALTER TABLE ONLY agentcode_usage.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.strands
    ADD CONSTRAINT strands_pkey PRIMARY KEY (id);
ALTER TABLE ONLY agentcode_usage.switches
    ADD CONSTRAINT switches_pkey PRIMARY KEY (name);
ALTER TABLE ONLY agentcode_usage.thresholds
    ADD CONSTRAINT thresholds_pkey PRIMARY KEY (tokens);
ALTER TABLE ONLY agentcode_usage.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (name);
ALTER TABLE ONLY agentcode_usage.withdrawn
    ADD CONSTRAINT withdrawn_pkey PRIMARY KEY (id);
CREATE INDEX agents_by_name ON agentcode_usage.agents USING btree (name);
CREATE INDEX charges_by_age ON agentcode_usage.charges USING btree (at_ms);
CREATE INDEX records_by_strand ON agentcode_usage.records USING btree (strand);
CREATE INDEX records_by_time ON agentcode_usage.records USING btree (at);
