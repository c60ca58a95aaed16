// node trace_processor.js ENGINE_DIRECTORY TRACE SQL...
//
// Loads a trace into Perfetto's own trace processor, as built for its web UI, and prints each query's rows as JSON.
'use strict';
const fs = require('fs'), path = require('path'), vm = require('vm');
const [engine, trace, ...queries] = process.argv.slice(2);

const varint = value => value < 128 ? [value] : [value % 128 + 128, ...varint(Math.floor(value / 128))];
const number = (field, value) => Buffer.from([...varint(field * 8), ...varint(value)]);
const bytes = (field, body) => Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(body.length)]), body]);

function reader(buffer) {
    let at = 0;
    return {
        done: () => at >= buffer.length,
        take: size => buffer.subarray(at, at += size),
        varint() {
            for (let value = 0n, shift = 0n; ; shift += 7n) {
                value |= BigInt(buffer[at] & 127) << shift;
                if (buffer[at++] < 128) return Number(BigInt.asIntN(64, value));
            }
        },
    };
}

// All values of a nested field.
function find(buffer, field, ...deeper) {
    const found = [];
    for (const input = reader(buffer); !input.done();) {
        const tag = input.varint();
        const value = tag % 8 === 0 ? input.varint() : input.take({1: 8, 5: 4}[tag % 8] ?? input.varint());
        if (tag >> 3 === field) found.push(...(deeper.length > 0 ? find(value, ...deeper) : [value]));
    }
    return found;
}

function rowsOf(reply) {
    const width = find(reply, 1, 203, 1).length, cells = [];
    for (const batch of find(reply, 1, 203, 3)) {
        const integers = reader(Buffer.concat(find(batch, 2)));
        const strings = Buffer.concat(find(batch, 5)).toString().split('\0');
        for (const type of Buffer.concat(find(batch, 1))) {
            cells.push(type === 2 ? integers.varint() : type === 4 ? strings.shift() : null);
        }
    }
    return Array.from({length: cells.length / width}, (_, row) => cells.slice(row * width, (row + 1) * width));
}

// The engine expects to be a web worker.
globalThis.self = {location: {href: 'worker'}};
globalThis.importScripts = () => {};
globalThis.XMLHttpRequest = class {
    open(method, url) { this.file = path.join(engine, path.basename(url)); }
    send() { this.response = new Uint8Array(fs.readFileSync(this.file)).buffer; }
};
console.log = console.warn = console.error;
vm.runInThisContext(fs.readFileSync(path.join(engine, 'engine_bundle.js'), 'utf8'));

setTimeout(() => {
    let replies = [], sequence = 0;
    const port = {postMessage: data => replies.push(Buffer.from(data))};
    self.onmessage({data: port});
    const call = (method, ...fields) => {
        replies = [];
        port.onmessage({data: new Uint8Array(bytes(1, Buffer.concat([number(1, sequence++), number(2, method), ...fields])))});
        const reply = Buffer.concat(replies);
        const error = [...find(reply, 1, 201, 2), ...find(reply, 1, 203, 2)].join('');
        if (error) throw new Error(error);
        return reply;
    };
    call(1, bytes(101, fs.readFileSync(trace)));
    call(2);
    process.stdout.write(JSON.stringify(queries.map(sql => rowsOf(call(3, bytes(103, bytes(1, Buffer.from(sql))))))));
});
